# All analyses share a variant's panel, so a change to one of them builds none again.
rule variant:
    input:
        **GRID,
        variables=SETTINGS.reused_variables,
        files=RUN.files("variant"),
        trigger=RUN.trigger("variant"),
    output:
        panels=paths.VARIANT,
    params:
        settings=SETTINGS.variant,
    log:
        "logs/variant/{variant}.log",
    resources:
        mem_mb=RESOURCES.memory("variant"),
        runtime=RESOURCES.runtime("variant"),
    run:
        RUN.step("variant", input, output, params, wildcards, threads, log)


rule robustness:
    input:
        estimates=paths.ESTIMATES,
        variants=expand(paths.VARIANT, variant=STUDY.variants()),
        trigger=RUN.trigger("robustness"),
    output:
        summary=report(paths.SUMMARY, category="Analyses", subcategory="{name}"),
    params:
        settings=SETTINGS.robustness,
    log:
        "logs/robustness/{name}.log",
    resources:
        mem_mb=RESOURCES.memory("estimate"),
        runtime=RESOURCES.runtime("estimate"),
    run:
        RUN.step("robustness", input, output, params, wildcards, threads, log)
