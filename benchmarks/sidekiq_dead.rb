# Times Sidekiq's own API on its dead set, and prints {work: [seconds, answer]} as JSON.
require "json"
require "logger"
require "sidekiq"
require "sidekiq/api"

def timed(rounds)
  runs = Array.new(rounds) do
    started = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    answer = yield
    [Process.clock_gettime(Process::CLOCK_MONOTONIC) - started, answer]
  end
  runs.sort_by(&:first)[rounds / 2]
end

dead = Sidekiq::DeadSet.new
puts JSON.generate(
  search: timed(5) { dead.scan(ARGV[0]).count },
  group: timed(3) { dead.map { |job| [job.klass, job["error_class"]] }.tally.size },
  redrive: timed(1) { dead.retry_all; Sidekiq::Queue.new("jobs").size }
)
