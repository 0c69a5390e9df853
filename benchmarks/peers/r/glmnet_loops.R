library(glmnet)

# Nested cross-validation as a loop over cv.glmnet. `outer` gives each row's fold.
nested <- function(timed, X, y, alphas, outer, folds = 10) {
  errors <- timed(function() {
    sapply(sort(unique(outer)), function(fold) {
      train <- outer != fold
      fit <- cv.glmnet(X[train, ], y[train], lambda = alphas, nfolds = folds, standardize = FALSE)
      mean((predict(fit, X[!train, ], s = "lambda.min") - y[!train])^2)
    })
  })
  list(mean_error = mean(errors))
}

# Selection frequencies along the path, as a loop over glmnet on half samples.
stability <- function(timed, X, y, alphas, repeats = 100) {
  counts <- timed(function() {
    counts <- matrix(0, ncol(X), length(alphas))
    for (draw in seq_len(repeats)) {
      rows <- sample(nrow(X), nrow(X) %/% 2)
      beta <- glmnet(X[rows, ], y[rows], lambda = alphas, standardize = FALSE)$beta
      used <- cbind(beta@i + 1, rep(seq_len(ncol(beta)), diff(beta@p)))[beta@x != 0, ]
      counts[used] <- counts[used] + 1
    }
    counts
  })
  list(path_frequency = t(counts) / repeats)
}
