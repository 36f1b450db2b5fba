// Imports each argument in turn, and prints the files that are loaded after each, as a line of JSON.
import { Session } from 'node:inspector';

const files = new Set();
const session = new Session();
session.connect();
session.on('Debugger.scriptParsed', ({ params }) => params.url.startsWith('file:') && files.add(params.url));
session.post('Debugger.enable');
for (const entry of process.argv.slice(2)) {
  await import(entry);
  console.log(JSON.stringify([...files]));
}
