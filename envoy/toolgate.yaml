# yaml-language-server: $schema=toolgate.schema.json
# The deployment behind this folder's examples and the compose harness. render.sh writes them.
catalog: catalog.json
policies: policies

authz:
  address: toolgate:9191

envoy:
  listen: 0.0.0.0:10000
  module: /module/toolgate.wasm

service:
  listen: 0.0.0.0:9191
  admin_listen: 0.0.0.0:9192

kubernetes:
  namespace: mcp
  module_url: oci://registry.example.com/toolgate-filter:0.1.1
  service_image: registry.example.com/toolgate:0.1.1
  state_secret: toolgate-database
  selector: {app: notes}
  port: 8000
  service_account: notes
