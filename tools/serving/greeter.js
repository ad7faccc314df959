// The twin of greeter.ry.
require("http")
  .createServer((request, response) => {
    const url = new URL(request.url, "http://localhost");
    const name = url.searchParams.get("name") ?? "world";
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ path: url.pathname, name }));
  })
  .listen(48911, "127.0.0.1");
