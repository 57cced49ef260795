# Writes mgcv_data.csv and mgcv.json: Rscript mgcv.R
library(mgcv)
library(jsonlite)

set.seed(1)
n <- 400
d <- data.frame(
  a = runif(n), b = rlnorm(n), c = runif(n), hour = runif(n, 0, 24), dose = sample(1:7, n, TRUE),
  z = rnorm(n, 1), w = runif(n, 0.5, 2), trials = sample(1:9, n, TRUE), exposure = runif(n, -1, 1),
  group = sample(c("p", "q", "r"), n, TRUE), site = sample(12, n, TRUE)
)
eta <- with(d, sin(6 * a) + 0.5 * log(b) + 0.6 * cos(hour * pi / 12) + 0.3 * (group == "q") +
  0.4 * sin(site) + 0.5 * z * (a - 0.5)^2 + 0.3 * sqrt(dose) - 0.7)
d$gaussian <- eta + rnorm(n, 0, 0.5)
d$binary <- rbinom(n, 1, plogis(1.5 * eta))
d$hits <- rbinom(n, d$trials, plogis(eta))
d$poisson <- rpois(n, exp(eta + d$exposure))
d$counts <- rnbinom(n, size = 2, mu = exp(eta + 1))
d$gamma <- rgamma(n, 3, 3 / exp(eta))
numbers <- sapply(d, is.double)
d[numbers] <- signif(d[numbers], 5)
write.csv(d, "mgcv_data.csv", row.names = FALSE)
d$group <- factor(d$group)
d$site <- factor(d$site)

terms <- list(
  smooths = "s(a, bs='cr', k=12) + s(b, bs='cr', k=8) + s(c, bs='cr', k=20) + s(dose, bs='cr', k=7)",
  mixed = "s(hour, bs='cc', k=10) + s(a, bs='cr', k=10) + s(site, bs='re') + z + group",
  by = "s(a, by=group, bs='cr', k=8) + s(b, by=z, bs='cr', k=6) + group",
  tensor = "te(a, z, k=c(6, 4)) + splines::ns(b, df=3)",
  cycle = "te(hour, a, b, bs=c('cc', 'cr', 'cr'), k=c(5, 4, 3))"
)
families <- list(
  gaussian = list(y = "gaussian", family = gaussian, w = d$w),
  binary = list(y = "binary", family = binomial),
  proportions = list(y = "hits / trials", family = binomial, w = d$trials),
  poisson = list(y = "poisson", family = poisson, offset = d$exposure),
  quasipoisson = list(y = "counts", family = quasipoisson),
  negative_binomial = list(y = "counts", family = nb),
  gamma = list(y = "gamma", family = function() Gamma("log"), w = d$w)
)

new <- d[1:12, ]
new$a[1:2] <- c(-0.1, 1.1)
describe <- function(family, rhs, ...) {
  prior <- if (is.null(family$w)) rep(1, n) else family$w
  fit <- gam(as.formula(paste(family$y, "~", rhs)), family$family(), d, weights = prior,
             offset = family$offset, knots = list(hour = c(0, 24)),
             control = gam.control(newton = list(conv.tol = 1e-9)), ...)
  link <- predict(fit, new, se.fit = TRUE)
  tests <- summary(fit)
  list(link = as.vector(link$fit), se = as.vector(link$se.fit), df = sum(fit$edf),
       edf = I(tests$edf), p = I(tests$s.pv), scale = fit$sig2, deviance = fit$deviance,
       null_deviance = fit$null.deviance, aic = fit$aic,
       theta = if (!is.null(fit$family$getTheta)) fit$family$getTheta(TRUE) else 0,
       effect = as.vector(predict(fit, new, type = "terms")[, fit$smooth[[1]]$label]))
}

out <- list()
for (name in names(families)) {
  for (model in names(terms)) {
    out[[paste(name, model, "reml")]] <- describe(families[[name]], terms[[model]], method = "REML")
  }
}
# From its usual start mgcv stops here in the higher of two minima: 588.63 against 588.55.
out[["proportions tensor reml"]] <- describe(
  families$proportions, terms$tensor, method = "REML", in.out = list(sp = c(1, 1e4), scale = 1)
)
for (name in c("gaussian", "binary", "poisson", "quasipoisson")) {
  out[[paste(name, "mixed gcv")]] <- describe(families[[name]], terms$mixed, method = "GCV.Cp")
  for (model in c("smooths", "tensor")) {
    out[[paste(name, model, "select")]] <-
      describe(families[[name]], terms[[model]], method = "REML", select = TRUE)
  }
}
lines <- sapply(names(out), function(name) {
  paste0('"', name, '": ', toJSON(out[[name]], digits = I(7), auto_unbox = TRUE))
})
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "mgcv.json")
