# Only an analysis with trees is split, into as many parts as its panel's size calls for.
checkpoint split:
    input:
        panel=layout.PANEL,
    output:
        layout.PART_COUNT,
    params:
        settings=SETTINGS.analysis,
    log:
        "logs/split/{name}.log",
    localrule: True
    run:
        RUN.step("split", input, params, wildcards, threads, log)


rule part:
    input:
        panel=layout.PANEL,
        earlier=RESOURCES.earlier_parts,
    output:
        layout.PART,
    params:
        settings=SETTINGS.analysis,
    log:
        "logs/part/{name}/{round}-{part}-of-{parts}.log",
    threads: RESOURCES.fit_threads
    resources:
        mem_mb=RESOURCES.memory("estimate"),
        runtime=RESOURCES.runtime("estimate"),
    run:
        RUN.step("part", input, params, wildcards, threads, log)


rule estimate:
    input:
        panel=layout.PANEL,
        parts=RESOURCES.last_parts(checkpoints.split),
    output:
        layout.FIT,
        layout.ESTIMATES,
    params:
        settings=SETTINGS.analysis,
    log:
        "logs/estimate/{name}.log",
    threads: RESOURCES.fit_threads
    resources:
        mem_mb=RESOURCES.memory("estimate"),
        runtime=RESOURCES.runtime("estimate"),
    run:
        RUN.step("estimate", input, params, wildcards, threads, log)
