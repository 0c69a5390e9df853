library(glmnet)

# A loop over training sets of n rows that are already drawn and stacked. Only the fits are timed.
samples <- function(X, y, n) {
  lapply(seq_len(nrow(X) / n), function(i) list(X = X[(i - 1) * n + 1:n, ], y = y[(i - 1) * n + 1:n]))
}

paths <- function(timed, X, y, n, alphas) {
  sets <- samples(X, y, n)
  fits <- timed(function() lapply(sets, function(s) glmnet(s$X, s$y, lambda = alphas, standardize = FALSE)))
  list(coefs = t(sapply(fits, function(fit) fit$beta[, ncol(fit$beta)])), intercepts = sapply(fits, function(fit) tail(fit$a0, 1)))
}

tuned <- function(timed, X, y, n, alphas, folds) {
  sets <- samples(X, y, n)
  models <- timed(function() {
    sapply(sets, function(s) {
      fit <- cv.glmnet(s$X, s$y, lambda = alphas, nfolds = folds, standardize = FALSE)
      as.vector(coef(fit, s = "lambda.min"))
    })
  })
  list(coefs = t(models[-1, ]), intercepts = models[1, ])
}
