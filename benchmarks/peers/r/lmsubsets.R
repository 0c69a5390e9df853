library(lmSubsets)

# lmSubsets counts the intercept in a size, and has no model of the intercept alone.
path <- function(timed, X, y) {
  colnames(X) <- paste0("x", seq_len(ncol(X)))
  fit <- timed(function() lmSubsets(X, y))
  list(rss = array(c(sum((y - mean(y))^2), na.omit(fit$submodel$RSS[fit$submodel$SIZE > 1]))))
}

bic <- function(timed, X, y) {
  colnames(X) <- paste0("x", seq_len(ncol(X)))
  fit <- timed(function() lmSelect(X, y, penalty = "BIC"))
  list(rss_ = as.numeric(deviance(fit)), size_ = fit$submodel$SIZE[1] - 1)
}
