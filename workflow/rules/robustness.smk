# All analyses share a variant's panel, so a change to one of them builds none again.
rule variant:
    input:
        **GRID,
        variables=SETTINGS.reused_variables,
    output:
        directory(layout.VARIANT),
    params:
        settings=SETTINGS.variant,
    log:
        "logs/variant/{variant}.log",
    resources:
        mem_mb=RESOURCES.memory("variant"),
        runtime=RESOURCES.runtime("variant"),
    run:
        RUN.step("variant", input, params, wildcards, threads, log)


rule robustness:
    input:
        estimates=layout.ESTIMATES,
        variants=expand(layout.VARIANT, variant=STUDY.variants()),
    output:
        layout.SUMMARY,
    params:
        settings=SETTINGS.robustness,
    log:
        "logs/robustness/{name}.log",
    resources:
        mem_mb=RESOURCES.memory("estimate"),
        runtime=RESOURCES.runtime("estimate"),
    run:
        RUN.step("robustness", input, params, wildcards, threads, log)
