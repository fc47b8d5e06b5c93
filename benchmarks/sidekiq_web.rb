# Sidekiq's own dashboard, on the loopback port given.
require "logger"
require "securerandom"
require "sidekiq/web"
require "rack/handler/webrick"

app = Rack::Session::Cookie.new(Sidekiq::Web, secret: SecureRandom.hex(32))
Rack::Handler::WEBrick.run(
  app, Host: "127.0.0.1", Port: Integer(ARGV[0]), AccessLog: [],
  AcceptCallback: ->(socket) { socket.setsockopt(Socket::IPPROTO_TCP, Socket::TCP_NODELAY, 1) }
)
