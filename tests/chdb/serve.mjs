// serve.mjs CHDB STATE: puts as much of ClickHouse's HTTP interface as profctl uses in front of the
// chdb that is installed in CHDB. Listens on loopback, prints its port, and ends with its stdin.
// SQL and settings reach the engine as they came, except that an INSERT reads its rows from a file.
import fs from "node:fs";
import http from "node:http";
import {createRequire} from "node:module";
import path from "node:path";
import zlib from "node:zlib";

const [installed, state] = process.argv.slice(2).map(name => path.resolve(name));
const {Session} = createRequire(path.join(installed, "package.json"))("chdb");
const session = new Session(path.join(state, "engine"));

// Parameters of the interface itself; all others are settings. A session cannot leave readonly.
const NO_SETTINGS = new Set(["query", "database", "wait_end_of_query", "buffer_size", "readonly"]);
const INSERT = /^(INSERT INTO .*?) FORMAT (\w+)\n?/s;

const quote = text => `'${text.replace(/['\\]/g, "\\$&")}'`;

function statement(request) {
    const insert = INSERT.exec(request.toString("latin1"));
    if (!insert)
        return request.toString();
    const rows = path.join(state, "rows");
    fs.writeFileSync(rows, request.subarray(insert[0].length));
    return `${insert[1]} FROM INFILE ${quote(rows)} FORMAT ${insert[2]}`;
}

async function execute(parameters, body) {
    const query = parameters.has("query") ? `${parameters.get("query")}\n` : "";
    const settings = [...parameters].filter(([name]) => !NO_SETTINGS.has(name));
    session.query(`USE \`${parameters.get("database") ?? "default"}\``);
    try {
        for (const [name, value] of settings)
            session.query(`SET ${name} = ${quote(value)}`);
        const sql = statement(Buffer.concat([Buffer.from(query), body]));
        const format = /\sFORMAT (\w+)\s*$/.exec(sql)?.[1] ?? "TabSeparated";
        return (await session.queryAsync(sql, {format})).bytes();
    } finally {
        for (const [name] of settings)
            session.query(`SET ${name} = DEFAULT`);
    }
}

async function answer(request, response) {
    try {
        const chunks = [];
        for await (const chunk of request)
            chunks.push(chunk);
        const sent = Buffer.concat(chunks);
        const body = request.headers["content-encoding"] === "gzip" ? zlib.gunzipSync(sent) : sent;
        response.end(await execute(new URL(request.url, "http://localhost").searchParams, body));
    } catch (error) {
        response.writeHead(500).end(error.message);
    }
}

// One at a time, as the session's settings are shared.
let queue = Promise.resolve();
const server = http.createServer((request, response) => {
    queue = queue.then(() => answer(request, response));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.resume().on("end", () => {
    session.close();
    process.exit(0);
});
