# yaml-language-server: $schema=schema.json
#
# The default study. Its data are SIMULATED: conflict and forest loss are both common where land is
# easy to reach, and conflict has no effect at all. A good estimator must say so.
# To study your own question, point the paths at your files. They are relative to this file.

title: "Conflict and forest loss (simulated data; the true effect is zero)"

region: data/border.geojson          # any vector file, or [west, south, east, north] in degrees
grid: {cell_size_km: 10}             # equal-area squares; or {areas: districts.gpkg, id: code}
time: {start: 2001, end: 2018, step: year}   # year, quarter, month, week, day, or "10 days"

variables:
  conflict:
    kind: events                     # a table or vector file of dated points
    path: data/events.csv            # a file, a list or a glob
    keep: {type: [Battle, Raid]}     # values to keep, or such as {deaths: {min: 1}}
    value: any                       # count, any, or {sum: deaths}
  forest_loss:
    kind: event_raster               # each pixel holds the year of its loss; the result is km2
    path: data/lossyear.tif
    year_offset: 2000                # a pixel's 1 is 2001
    mask: {path: data/treecover2000.tif, min: 25}
  road_km:
    kind: distance                   # from each cell's centre to the nearest line
    path: data/roads.geojson

analyses:
  main:
    treatment: conflict
    outcome: forest_loss
    covariates: [road_km]
    lag: 0                           # take the treatment this many periods before the outcome
    learner: linear                  # or spline, random_forest, lightgbm, for a curved response
    permutations: 999
    seed: 0
    # placebos: [rain]               # outcomes that the treatment cannot affect

robustness:                          # checks that build the panel anew; the others always run
  cell_sizes: [5, 20]
  origins: 1                         # copies of the grid, shifted by part of a cell
  steps: ["2 years"]
  location_error: {km: 3}            # or true, where codes of UCDP or ACLED give the precision
