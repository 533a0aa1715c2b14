# Writes fixest_values.json, from the panel of test_fixest.py. Run it in this folder.
library(fixest)
setFixest_notes(FALSE)
d <- expand.grid(time = 1:17, cell = 1:30)
d <- within(d, {
  lon <- 10 + (cell * 37) %% 23 / 5
  lat <- 50 + (cell * 17) %% 13 / 4
  zone <- cell %% 4
  state <- cell %% 10
  era <- time %/% 5
  regime <- (cell + time %/% 6) %% 7
  kind <- c("a", "b", "c")[1 + (cell * time + cell) %% 3]
  w <- 1 + (cell * 3 + time) %% 5
  z <- cos(cell * time^2)
  z2 <- sin(cell^2 + time * cell)
  x <- sin(cell * time) + time / 10 * (cell %% 3) + z + z2 / 2
  c <- cos(cell + time^2)
  y <- 0.3 * x + c + sin(lon * time / 3) + cos(cell * 7 + time * cell^2)
  n <- ifelse(cell == 5 | (zone == 1 & time == 3), 0, floor(exp(y / 2) * w / 2))
})
d <- d[(d$cell * d$time) %% 11 != 3 & !(d$cell == 7 & d$time > 1), ]
ols <- function(f, ...) feols(f, d, panel.id = ~ cell + time, fixef.tol = 1e-10, fixef.iter = 1e5, ...)
counts <- function(f, ...) fepois(f, d, fixef.tol = 1e-10, glm.tol = 1e-12, ...)
fits <- list(
  pooled = ols(y ~ x + c, vcov = "hetero"),
  two_way = ols(y ~ x + c | cell + time, cluster = ~cell),
  periods_only = ols(y ~ x | time, cluster = ~state),
  cells_only = ols(y ~ x | cell, cluster = ~time),
  weighted = ols(y ~ x + c | cell + zone^time, weights = ~w, cluster = ~state),
  crossed = ols(y ~ x | cell + zone^time + state^era, cluster = ~state),
  changing = ols(y ~ x | cell + regime^time, cluster = ~regime),
  both_ways = ols(y ~ x + c | cell + time, cluster = ~ cell + time),
  coarse_ways = ols(y ~ x + c | cell + time, cluster = ~ state + zone^era),
  trends = ols(y ~ x | time + cell[time], weights = ~w, cluster = ~cell),
  curved_trends = ols(y ~ x | time + cell[time, I(time^2)], cluster = ~state),
  group_trends = ols(y ~ x | cell + time + state[time], cluster = ~cell),
  products = ols(y ~ x + I(x^2) + x:c + kind | cell + time, cluster = ~cell),
  lags = ols(y ~ l(x, 0:1) + f(x, 1) | cell + time, cluster = ~cell),
  robust = ols(y ~ x | cell + time, vcov = "hetero"),
  conley = ols(y ~ x + c | cell + time, vcov = vcov_conley(~lat, ~lon, cutoff = 100, distance = "spherical")),
  driscoll_kraay = ols(y ~ x + c | cell + time, vcov = "DK"),
  instruments = ols(y ~ c | cell + time | x ~ z + z2, weights = ~w, cluster = ~cell),
  two_instrumented = ols(y ~ 1 | cell + time | x + I(x * c) ~ z + z2 + I(z * c), cluster = ~cell),
  poisson = counts(n ~ x + c | cell + zone^time, cluster = ~cell),
  exposure = counts(n ~ x | cell + time, offset = ~ log(w), cluster = ~ cell + time),
  weighted_poisson = counts(n ~ x + kind | time, weights = ~w, cluster = ~state),
  pooled_poisson = counts(n ~ x, vcov = "hetero"),
  poisson_trends = counts(n ~ x | time + cell[time], cluster = ~cell)
)
lines <- sapply(names(fits), function(name) {
  table <- coeftable(fits[[name]])
  table <- table[rownames(table) != "(Intercept)", , drop = FALSE]
  table <- table[order(grepl("^kind", rownames(table))), , drop = FALSE]
  listed <- function(values) paste(sprintf("%.10g", values), collapse = ", ")
  sprintf(
    '  "%s": {"rows": %d, "effect": [%s], "standard_error": [%s]}',
    name, nobs(fits[[name]]), listed(table[, 1]), listed(table[, 2])
  )
})
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "fixest_values.json")
