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
        name=PLAN.names(by_cell=True),
    params:
        settings=PLAN.drawing_settings,
    log:
        "logs/draw/{name}.log",
    resources:
        mem_mb=PLAN.memory("draw"),
        runtime=PLAN.runtime("draw"),
    conda:
        ENVIRONMENT
    script:
        "../scripts/step.py"


use rule draw as draw_rows with:
    output:
        layout.COMMON,
    wildcard_constraints:
        name=PLAN.names(by_cell=False),


rule checksums:
    input:
        layout.RECORDS_KEPT,
    output:
        layout.CHECKSUMS,
    params:
        settings=PLAN.checksum_settings,
    log:
        "logs/checksums.log",
    resources:
        mem_mb=PLAN.memory("checksums"),
        runtime=PLAN.runtime("checksums"),
    conda:
        ENVIRONMENT
    script:
        "../scripts/step.py"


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
        settings=PLAN.report_settings,
    log:
        "logs/report.log",
    resources:
        mem_mb=PLAN.memory("report"),
        runtime=PLAN.runtime("report"),
    conda:
        ENVIRONMENT
    script:
        "../scripts/step.py"
