if STUDY.ready:
    PARTS = {"panel": paths.READY_PANEL, "ledger": paths.READY_LEDGER}

    rule ready_panel:
        input:
            files=RUN.files("ready_panel"),
            trigger=RUN.trigger("ready_panel"),
        output:
            **PARTS,
        params:
            settings=SETTINGS.ready_panel,
        log:
            "logs/ready_panel.log",
        resources:
            mem_mb=RESOURCES.memory("ready_panel"),
            runtime=RESOURCES.runtime("ready_panel"),
        run:
            RUN.step("ready_panel", input, output, params, wildcards, threads, log)

else:
    PARTS = {"variables": expand(paths.VARIABLE, name=STUDY.file_variables()), **GRID}

    rule grid:
        input:
            files=RUN.files("grid"),
            trigger=RUN.trigger("grid"),
        output:
            **GRID,
        params:
            settings=SETTINGS.grid,
        log:
            "logs/grid.log",
        resources:
            mem_mb=RESOURCES.memory("grid"),
            runtime=RESOURCES.runtime("grid"),
        run:
            RUN.step("grid", input, output, params, wildcards, threads, log)

    rule variable:
        input:
            **GRID,
            files=RUN.files_of_variable,
            trigger=RUN.trigger("variable"),
        output:
            variable=paths.VARIABLE,
        params:
            settings=SETTINGS.variable,
        log:
            "logs/variable/{name}.log",
        threads: RESOURCES.variable_threads
        resources:
            mem_mb=RESOURCES.memory("variable"),
            runtime=RESOURCES.runtime("variable"),
        run:
            RUN.step("variable", input, output, params, wildcards, threads, log)


rule panel:
    input:
        **PARTS,
        trigger=RUN.trigger("panel"),
    output:
        panel=paths.PANEL,
        ledger=report(paths.LEDGER, category="Study"),
    params:
        settings=SETTINGS.panel,
    log:
        "logs/panel.log",
    resources:
        mem_mb=RESOURCES.memory("panel"),
        runtime=RESOURCES.runtime("panel"),
    run:
        RUN.step("panel", input, output, params, wildcards, threads, log)
