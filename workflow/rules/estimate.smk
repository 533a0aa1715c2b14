# Only an analysis with trees is split, into as many parts as its panel's size calls for.
checkpoint split:
    input:
        panel=paths.PANEL,
        trigger=RUN.trigger("split"),
    output:
        number=paths.PART_COUNT,
    params:
        settings=SETTINGS.split,
    log:
        "logs/split/{name}.log",
    localrule: True
    run:
        RUN.step("split", input, output, params, wildcards, threads, log)


rule part:
    input:
        panel=paths.PANEL,
        earlier=RESOURCES.earlier_parts,
        trigger=RUN.trigger("part"),
    output:
        done=paths.PART,
    params:
        settings=SETTINGS.part,
    log:
        "logs/part/{name}/{round}-{part}-of-{parts}.log",
    threads: RESOURCES.fit_threads
    resources:
        mem_mb=RESOURCES.memory("estimate"),
        runtime=RESOURCES.runtime("estimate"),
    run:
        RUN.step("part", input, output, params, wildcards, threads, log)


rule estimate:
    input:
        panel=paths.PANEL,
        parts=RESOURCES.last_parts(checkpoints.split),
        trigger=RUN.trigger("estimate"),
    output:
        fit=paths.FIT,
        estimates=paths.ESTIMATES,
    params:
        settings=SETTINGS.estimate,
    log:
        "logs/estimate/{name}.log",
    threads: RESOURCES.fit_threads
    resources:
        mem_mb=RESOURCES.memory("estimate"),
        runtime=RESOURCES.runtime("estimate"),
    run:
        RUN.step("estimate", input, output, params, wildcards, threads, log)
