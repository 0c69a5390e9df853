library(L0Learn)

# Its path of penalties reaches only some of the sizes.
path <- function(timed, X, y, max_size) {
  fit <- timed(function() L0Learn.fit(X, y, penalty = "L0", algorithm = "CDPSI", maxSuppSize = max_size))
  list(coefs = t(as.matrix(fit$beta[[1]])), intercepts = array(fit$a0[[1]]))
}
