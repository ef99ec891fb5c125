// supergateway has no flag for its address, and would offer its server to the whole network.
const { Server } = require("node:net");

const listen = Server.prototype.listen;
Object.assign(Server.prototype, {
  /**
   * @this {import("node:net").Server}
   * @param {number} port
   * @param {() => void} listening
   */
  listen(port, listening) {
    return Reflect.apply(listen, this, [port, "127.0.0.1", listening]);
  },
});
