rule draw:
    input:
        **GRID,
        panel=layout.PANEL,
        fit=layout.FIT,
        summary=layout.SUMMARY,
    output:
        layout.CELLS,
        layout.FIGURES,
        layout.TABLES,
    wildcard_constraints:
        name=RUN.names(by_cell=True),
    params:
        settings=SETTINGS.draw,
    log:
        "logs/draw/{name}.log",
    priority: -1  # the numbers of all analyses come before the figures of any
    resources:
        mem_mb=RESOURCES.memory("draw"),
        runtime=RESOURCES.runtime("draw"),
    run:
        RUN.step("draw", input, params, wildcards, threads, log)


use rule draw as draw_rows with:
    output:
        layout.COMMON,
    wildcard_constraints:
        name=RUN.names(by_cell=False),


rule checksums:
    input:
        layout.CLAIM,
    output:
        layout.CHECKSUMS,
    params:
        settings=SETTINGS.checksums,
    log:
        "logs/checksums.log",
    resources:
        mem_mb=RESOURCES.memory("checksums"),
        runtime=RESOURCES.runtime("checksums"),
    run:
        RUN.step("checksums", input, params, wildcards, threads, log)


rule report:
    input:
        **GRID,
        panel=layout.PANEL,
        ledger=layout.LEDGER,
        checksums=layout.CHECKSUMS,
        analyses=expand([layout.SUMMARY, layout.FIT, *layout.COMMON], name=STUDY.analyses),
    output:
        layout.REPORT,
        layout.PROVENANCE,
        layout.STUDY_TABLES,
    params:
        settings=SETTINGS.report,
    log:
        "logs/report.log",
    resources:
        mem_mb=RESOURCES.memory("report"),
        runtime=RESOURCES.runtime("report"),
    run:
        RUN.step("report", input, params, wildcards, threads, log)
