# The user's files are not inputs of these rules. Their sizes and times are in `settings`, which also
# covers companions such as a Shapefile's parts, and names that hold braces.

if STUDY.ready:
    PARTS = {"panel": layout.READY_PANEL, "ledger": layout.READY_LEDGER}

    rule ready_panel:
        output:
            *PARTS.values(),
            touch(layout.RECORDS_KEPT),
        params:
            settings=PLAN.ready_settings,
        log:
            "logs/ready_panel.log",
        resources:
            mem_mb=PLAN.memory("ready_panel"),
            runtime=PLAN.runtime("ready_panel"),
        conda:
            ENVIRONMENT
        script:
            "../scripts/step.py"

else:
    PARTS = {"variables": expand(layout.VARIABLE, name=STUDY.file_variables()), **GRID}

    rule grid:
        output:
            layout.GRID,
            touch(layout.RECORDS_KEPT),
        params:
            settings=PLAN.grid_settings,
        log:
            "logs/grid.log",
        resources:
            mem_mb=PLAN.memory("grid"),
            runtime=PLAN.runtime("grid"),
        conda:
            ENVIRONMENT
        script:
            "../scripts/step.py"

    rule variable:
        input:
            **GRID,
        output:
            layout.VARIABLE,
        params:
            settings=PLAN.variable_settings,
        log:
            "logs/variable/{name}.log",
        threads: PLAN.variable_threads
        resources:
            mem_mb=PLAN.memory("variable"),
            runtime=PLAN.runtime("variable"),
        conda:
            ENVIRONMENT
        script:
            "../scripts/step.py"


rule panel:
    input:
        **PARTS,
    output:
        layout.PANEL,
        layout.LEDGER,
    params:
        settings=PLAN.panel_settings,
    log:
        "logs/panel.log",
    resources:
        mem_mb=PLAN.memory("panel"),
        runtime=PLAN.runtime("panel"),
    conda:
        ENVIRONMENT
    script:
        "../scripts/step.py"
