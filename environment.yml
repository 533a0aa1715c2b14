# From a checkout: micromamba create -f environment.yml
name: causalgrid
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - affine>=3.0
  - cftime>=1.6.4
  - dask-core>=2025.1
  - distributed>=2025.1
  - filelock>=3.16
  - fonttools>=4.50
  - geopandas-base>=1.1
  - jinja2>=3.1
  - lightgbm>=4.6
  - loky>=3.5
  - matplotlib-base>=3.11
  - netcdf4>=1.7.2
  - networkx>=3.4
  - numba>=0.68
  - numpy>=2.4.5
  - openpyxl>=3.1.5
  - pandas>=3.0
  - pooch>=1.8
  - psutil>=6.0
  - pyarrow>=19
  - pydantic>=2.14
  - pyogrio>=0.12
  - pyproj>=3.7
  - pyyaml>=6.0.3
  - rasterio>=1.4
  - rdata>=1.0
  - requests>=2.32
  - scikit-learn>=1.6
  - scipy>=1.15
  - shapely>=2.1
  - threadpoolctl>=3.5
  - xarray>=2026.1
  - zarr>=3.0.8
  - pip
  # diff-diff and Snakemake are not on conda-forge. The last line is causalgrid itself.
  - pip:
      - diff-diff>=3.13
      - snakemake>=9.27,<10
      - snakemake-executor-plugin-slurm>=2.7.1
      - .
