# The user's files are not inputs of these rules. Their sizes and times are in `settings`, which also
# covers companions such as a Shapefile's parts, and names that hold braces.

if STUDY.ready:
    PARTS = {"panel": layout.READY_PANEL, "ledger": layout.READY_LEDGER}

    rule ready_panel:
        input:
            layout.CLAIM,
        output:
            *PARTS.values(),
        params:
            settings=SETTINGS.ready_panel,
        log:
            "logs/ready_panel.log",
        resources:
            mem_mb=RESOURCES.memory("ready_panel"),
            runtime=RESOURCES.runtime("ready_panel"),
        run:
            RUN.step("ready_panel", input, params, wildcards, threads, log)

else:
    PARTS = {"variables": expand(layout.VARIABLE, name=STUDY.file_variables()), **GRID}

    rule grid:
        input:
            layout.CLAIM,
        output:
            layout.GRID,
        params:
            settings=SETTINGS.grid,
        log:
            "logs/grid.log",
        resources:
            mem_mb=RESOURCES.memory("grid"),
            runtime=RESOURCES.runtime("grid"),
        run:
            RUN.step("grid", input, params, wildcards, threads, log)

    rule variable:
        input:
            **GRID,
        output:
            layout.VARIABLE,
        params:
            settings=SETTINGS.variable,
        log:
            "logs/variable/{name}.log",
        threads: RESOURCES.variable_threads
        resources:
            mem_mb=RESOURCES.memory("variable"),
            runtime=RESOURCES.runtime("variable"),
        run:
            RUN.step("variable", input, params, wildcards, threads, log)


rule panel:
    input:
        **PARTS,
    output:
        layout.PANEL,
        layout.LEDGER,
    params:
        settings=SETTINGS.panel,
    log:
        "logs/panel.log",
    resources:
        mem_mb=RESOURCES.memory("panel"),
        runtime=RESOURCES.runtime("panel"),
    run:
        RUN.step("panel", input, params, wildcards, threads, log)
