rule draw:
    input:
        **GRID,
        panel=paths.PANEL,
        fit=paths.FIT,
        summary=paths.SUMMARY,
        trigger=RUN.trigger("draw"),
    output:
        cells=paths.CELLS,
        drawn=results(paths.DRAWN_FOR_ALL + paths.DRAWN_FOR_CELLS, "Analyses", "{name}"),
    wildcard_constraints:
        name=RUN.names(by_cell=True, mapped=True),
    params:
        settings=SETTINGS.draw,
    log:
        "logs/draw/{name}.log",
    priority: -1  # the numbers of all analyses come before the figures of any
    resources:
        mem_mb=RESOURCES.memory("draw"),
        runtime=RESOURCES.runtime("draw"),
    run:
        RUN.step("draw", input, output, params, wildcards, threads, log)


use rule draw as draw_rows with:
    output:
        drawn=results(paths.DRAWN_FOR_ALL, "Analyses", "{name}"),
    wildcard_constraints:
        name=RUN.names(by_cell=False, mapped=False),


use rule draw as draw_mapped_rows with:
    output:
        cells=paths.CELLS,
        drawn=results(paths.DRAWN_FOR_ALL, "Analyses", "{name}"),
    wildcard_constraints:
        name=RUN.names(by_cell=False, mapped=True),


rule checksums:
    input:
        files=RUN.files("checksums"),
        trigger=RUN.trigger("checksums"),
    output:
        checksums=paths.CHECKSUMS,
    params:
        settings=SETTINGS.checksums,
    log:
        "logs/checksums.log",
    resources:
        mem_mb=RESOURCES.memory("checksums"),
        runtime=RESOURCES.runtime("checksums"),
    run:
        RUN.step("checksums", input, output, params, wildcards, threads, log)


rule report:
    input:
        **GRID,
        panel=paths.PANEL,
        ledger=paths.LEDGER,
        checksums=paths.CHECKSUMS,
        summaries=expand(paths.SUMMARY, name=STUDY.analyses),
        fits=expand(paths.FIT, name=STUDY.analyses),
        drawn=expand(paths.DRAWN_FOR_ALL, name=STUDY.analyses),
        trigger=RUN.trigger("report"),
    output:
        page=report(paths.REPORT, category="Study"),
        provenance=report(paths.PROVENANCE, category="Study"),
        tables=results(paths.tables_of(STUDY), "Study"),
    params:
        settings=SETTINGS.report,
    log:
        "logs/report.log",
    resources:
        mem_mb=RESOURCES.memory("report"),
        runtime=RESOURCES.runtime("report"),
    run:
        RUN.step("report", input, output, params, wildcards, threads, log)
