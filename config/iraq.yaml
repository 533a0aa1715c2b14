# yaml-language-server: $schema=schema.json
#
# Coalition airstrikes and insurgent attacks in Iraq, from the R package geocausal (Mukaigawara,
# Papadogeorgou, Lyall and Imai; MIT licence). `causalgrid init DIR --example iraq` fetches them.
# Violence fell steeply over these months, and strikes answer attacks: read the checks in the
# report before you take any rung as causal.

title: Airstrikes and insurgent attacks in Iraq, 2007 to 2008

region: data/iraq_window.geojson
grid: {cell_size_km: 20, crs: "EPSG:32638"}
time: {start: 2007-02-26, end: 2008-06-29, step: week}

variables:
  airstrike:
    kind: events
    path: data/airstrikes.csv
    keep: {type: [Airstrike]}        # the other type is a show of force
    value: any
  strikes: {kind: events, path: data/airstrikes.csv, keep: {type: [Airstrike]}}
  attacks:
    kind: events
    path: data/insurgencies.csv

analyses:
  same_week: {treatment: airstrike, outcome: attacks}
  next_week: {treatment: airstrike, outcome: attacks, lag: 1}
  # Baghdad has a thousand times the attacks of most cells, so ask for a percentage.
  percent: {treatment: airstrike, outcome: attacks, family: poisson, lag: [1, 2]}
  # Strikes answer attacks, and act beyond their cell. This kind allows for both, but needs many
  # periods: with `step: day`, it can also test longer and larger interventions.
  more_strikes:
    kind: intervention
    treatment: strikes
    outcome: attacks
    scale: [0.8, 1.2]
    periods: [1, 2]
    history: 1

robustness:
  cell_sizes: [10, 40]
  origins: 1
  steps: ["2 weeks"]
  location_error: {km: 1}            # assumed: the data state no precision
