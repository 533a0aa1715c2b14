localrules:
    split,


# Only an analysis with trees is split, into as many parts as its panel's size calls for.
checkpoint split:
    input:
        panel=layout.PANEL,
    output:
        layout.PART_COUNT,
    params:
        settings=PLAN.analysis_settings,
    log:
        "logs/split/{name}.log",
    conda:
        ENVIRONMENT
    script:
        "../scripts/step.py"


rule part:
    input:
        panel=layout.PANEL,
        earlier=PLAN.earlier_parts,
    output:
        layout.PART,
    params:
        settings=PLAN.analysis_settings,
    log:
        "logs/part/{name}/{round}-{part}-of-{parts}.log",
    threads: PLAN.fit_threads
    resources:
        mem_mb=PLAN.memory("estimate"),
        runtime=PLAN.runtime("estimate"),
    conda:
        ENVIRONMENT
    script:
        "../scripts/step.py"


rule estimate:
    input:
        panel=layout.PANEL,
        parts=PLAN.last_parts(checkpoints.split),
    output:
        layout.FIT,
        layout.ESTIMATES,
    params:
        settings=PLAN.analysis_settings,
    log:
        "logs/estimate/{name}.log",
    threads: PLAN.fit_threads
    resources:
        mem_mb=PLAN.memory("estimate"),
        runtime=PLAN.runtime("estimate"),
    conda:
        ENVIRONMENT
    script:
        "../scripts/step.py"
