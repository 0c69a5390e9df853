# Run one job of an R adapter: Rscript runner.R ADAPTER JOB FOLDER. The twin of runner.py.
arguments <- commandArgs(trailingOnly = TRUE)
adapter <- new.env()
tryCatch(
  suppressMessages({
    loadNamespace("jsonlite")
    sys.source(arguments[1], adapter)
  }),
  packageNotFoundError = function(error) quit(status = 3)
)
setwd(arguments[3])

load_value <- function(entry) {
  if ("value" %in% names(entry)) return(entry$value)
  if ("indptr" %in% names(entry)) {
    return(Matrix::sparseMatrix(
      i = load_value(entry$indices), p = load_value(entry$indptr), x = load_value(entry$data),
      dims = entry$shape, index1 = FALSE
    ))
  }
  values <- readBin(entry$file, "double", prod(entry$shape))
  if (length(entry$shape) > 1) dim(values) <- entry$shape
  values
}

save_value <- function(value, key) {
  if (is.null(dim(value)) && length(value) == 1) return(list(value = unname(value)))
  writeBin(as.double(value), paste0("output.", key))
  list(file = paste0("output.", key), shape = I(if (is.null(dim(value))) length(value) else dim(value)))
}

once <- function(call) {
  start <- Sys.time()
  result <- call()
  list(seconds = as.double(Sys.time() - start, units = "secs"), result = result)
}

seconds <- Inf
timed <- function(call) {
  file.create("running")
  first <- once(call)
  file.remove("running")
  times <- first$seconds
  while (times[1] <= 1.5 && (length(times) < 3 || sum(times[-1]) < 0.4)) times <- c(times, once(call)$seconds)
  seconds <<- min(seconds, times)
  first$result
}

inputs <- lapply(jsonlite::fromJSON("input.json"), load_value)
result <- suppressWarnings(do.call(adapter[[arguments[2]]], c(list(timed), inputs)))
result <- c(result, list(seconds = seconds))
jsonlite::write_json(Map(save_value, result, names(result)), "output.json", auto_unbox = TRUE, digits = NA)
