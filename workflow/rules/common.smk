def results(files, category, subcategory=None):
    """Marked for `snakemake --report`."""
    return [report(file, category=category, subcategory=subcategory) for file in files]
