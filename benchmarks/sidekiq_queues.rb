# For each line of input, reads every queue through Sidekiq's own API, and prints {name: [size, latency]} as JSON.
require "json"
require "logger"
require "sidekiq"
require "sidekiq/api"

$stdout.sync = true
puts JSON.generate(Sidekiq::Queue.all.to_h { |queue| [queue.name, [queue.size, queue.latency]] }) while $stdin.gets
