library(leaps)

path <- function(timed, X, y, method = "exhaustive") {
  fit <- timed(function() regsubsets(X, y, nvmax = ncol(X), method = method, really.big = TRUE))
  list(rss = array(fit$ress[, 1]))
}
