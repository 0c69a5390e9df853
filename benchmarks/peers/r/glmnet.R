library(glmnet)

# glmnet scales a Gaussian y to unit variance, which divides its ridge penalty by the spread of y.
settings <- function(y, alphas, l1_ratio, family) {
  spread <- if (family == "gaussian") sqrt(mean((y - mean(y))^2)) else 1
  total <- l1_ratio + (1 - l1_ratio) * spread
  list(lambda = alphas * total, alpha = l1_ratio / total)
}

# A path that glmnet cuts short keeps its last model for the remaining penalties.
models <- function(fit, alphas) {
  kept <- pmin(seq_along(alphas), length(fit$lambda))
  list(coefs = t(as.matrix(fit$beta))[kept, , drop = FALSE], intercepts = array(fit$a0[kept]))
}

path <- function(timed, X, y, alphas, l1_ratio = 1, family = "gaussian") {
  s <- settings(y, alphas, l1_ratio, family)
  fit <- timed(function() glmnet(X, y, family, alpha = s$alpha, lambda = s$lambda, standardize = FALSE))
  models(fit, alphas)
}

cv <- function(timed, X, y, alphas, folds = 10, l1_ratio = 1, family = "gaussian") {
  s <- settings(y, alphas, l1_ratio, family)
  fit <- timed(function() {
    cv.glmnet(X, y, family = family, alpha = s$alpha, lambda = s$lambda, nfolds = folds, standardize = FALSE)
  })
  best <- fit$index[1]
  path <- models(fit$glmnet.fit, alphas)
  c(path, list(alpha_ = alphas[best], coef_ = array(path$coefs[best, ]), intercept_ = path$intercepts[[best]]))
}
