const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  client = new LanguageClient(
    "renyi",
    "Renyi",
    { command: "renyi", args: ["lsp"] },
    {
      documentSelector: [{ language: "renyi" }, { language: "rebis" }],
      synchronize: {
        fileEvents: workspace.createFileSystemWatcher("**/{*.ry,*.renyi,renyi.json,renyi.lock.json}"),
      },
    },
  );
  return client.start();
};

exports.deactivate = () => client?.stop();
