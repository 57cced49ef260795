# Writes loess.json: Rscript loess.R
set.seed(1)
n <- 120
xs <- list(
  even = seq(0, 1, length.out = n), random = runif(n), lognormal = rlnorm(n, 0, 1.5),
  clustered = sample(0:2, n, TRUE) + rnorm(n, 0, 0.03), tied = sample(15, n, TRUE) / 15
)
lines <- c()
for (name in names(xs)) {
  x <- round(xs[[name]], 6)
  y <- round(sin(5 * rank(x) / n) + rt(n, 3) / 5, 4)
  w <- round(runif(n, 0.5, 3), 2)
  at <- c(x[1:5], min(x) - 0.02, mean(range(x)), max(x) + 0.02)
  fits <- list()
  for (degree in 0:2) for (span in c(0.45, 1.7)) for (robust in c(FALSE, TRUE)) {
    fit <- loess(y ~ x, weights = w, span = span, degree = degree, surface = "direct",
                 statistics = "exact", family = if (robust) "symmetric" else "gaussian")
    # With se = TRUE, R leaves the prior weights out of a robust fit's mean.
    found <- predict(fit, data.frame(x = at), se = TRUE)
    fits[[length(fits) + 1]] <- list(degree = degree, span = span, robust = robust,
      mean = as.vector(predict(fit, at)), se = as.vector(found$se.fit), df = fit$trace.hat)
  }
  all <- list(x = x, y = y, w = w, at = at, fits = fits)
  lines <- c(lines, paste0('"', name, '": ', jsonlite::toJSON(all, digits = I(12), auto_unbox = TRUE)))
}
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "loess.json")
