// A process of a Lambda function, for deployment.js.
const [file, name] = process.argv.slice(2);
const loading = import(file);

process.on("disconnect", () => process.exit());
process.on("message", async ({ event, timeoutMs }) => {
  const handler = (await loading)[name];
  const deadline = Date.now() + timeoutMs;
  await handler(event, { getRemainingTimeInMillis: () => deadline - Date.now() }).then(
    (result) => process.send({ result }),
    (error) => process.send({ error: `${error.name}: ${error.message}` }),
  );
});
