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


rule report:
    input:
        **GRID,
        panel=layout.PANEL,
        ledger=layout.LEDGER,
        analyses=expand([layout.SUMMARY, *layout.FIGURES], name=STUDY.analyses),
    output:
        layout.REPORT,
        layout.CORRECTIONS,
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
