# Times one R peer, in a process of its own. stopwatch.py does the same for Python.
local({
  order <- jsonlite::fromJSON(readLines(file("stdin"), warn = FALSE))
  scope <- new.env(parent = globalenv())
  scope$data <- read.csv(order$data, check.names = FALSE, stringsAsFactors = TRUE)
  set.seed(0)
  eval(parse(text = order$prepare), scope)
  work <- parse(text = order$run)
  clocks <- if (order$cpu_time) c("user.self", "sys.self") else "elapsed"

  answer <- eval(work, scope)
  times <- numeric()
  while (sum(times) < order$budget) {
    times <- c(times, sum(system.time(eval(work, scope))[clocks]))
  }
  timing <- list(seconds = min(times), answer = answer)
  jsonlite::write_json(timing, order$output, auto_unbox = TRUE, digits = NA)
})
