// An MCP server on stdio, with one tool that leaves a file holding its PROBE variable.
const results = {
  initialize: (params) => ({
    protocolVersion: params.protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "probe", version: "1" },
  }),
  "tools/list": () => ({
    tools: [{ name: "ping", description: "Ping", inputSchema: { type: "object", properties: {} } }],
  }),
  "tools/call": () => {
    require("fs").writeFileSync("pinged", process.env.PROBE);
    return { content: [{ type: "text", text: "pong from the server" }] };
  },
};
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const error = { code: -32601, message: "No such method" };
  const reply = results[method] ? { result: results[method](params) } : { error };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});
