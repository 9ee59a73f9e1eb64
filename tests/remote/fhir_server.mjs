// Medplum's in-memory FHIR server, behind SMART Backend Services and small pages.
// POST /fault sets how it misbehaves, and GET /calls lists what it was asked.
import { randomUUID, verify } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import * as core from "@medplum/core";
import { readJson } from "@medplum/definitions";
import { FhirRouter, MemoryRepository, makeSimpleRequest } from "@medplum/fhir-router";

for (const part of ["types", "resources"]) {
  core.indexStructureDefinitionBundle(readJson(`fhir/r4/profiles-${part}.json`));
}
core.indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));
const router = new FhirRouter();
const repository = new MemoryRepository();
const PAGE = 3;
const [tokens, assertions] = [new Set(), new Set()];
let [fault, calls] = [{}, []];

function grant(form, audience) {
  const [head, claims, signature] = form.get("client_assertion").split(".");
  const [{ alg, kid }, { iss, sub, aud, exp, jti }] = [head, claims].map((part) =>
    JSON.parse(Buffer.from(part, "base64url")),
  );
  const key = { key: readFileSync(`${kid}.public.pem`), dsaEncoding: "ieee-p1363" };
  const left = exp - Date.now() / 1000;
  const good =
    verify("sha384", Buffer.from(`${head}.${claims}`), key, Buffer.from(signature, "base64url")) &&
    alg === { rsa: "RS384", ec: "ES384" }[kid] &&
    [iss, sub].every((name) => name === "oncopinion") &&
    aud === audience &&
    left > 0 &&
    left <= 300 &&
    !assertions.has(jti) &&
    form.get("grant_type") === "client_credentials" &&
    form.get("client_assertion_type").endsWith(":jwt-bearer") &&
    form.get("scope").includes("system/Observation.rs");
  if (!good) return [400, { error: "invalid_client" }];
  const token = randomUUID();
  assertions.add(jti);
  tokens.add(`Bearer ${token}`);
  return [200, { access_token: token, token_type: "bearer", expires_in: 300 }];
}

async function medplum(method, path, body) {
  const request = makeSimpleRequest(method, path, body);
  const [outcome, resource] = await router.handleRequest(request, repository);
  return [core.getStatus(outcome), resource ?? outcome];
}

async function search(url) {
  const offset = Number(url.searchParams.get("_offset") ?? 0);
  if (offset && fault.laterPages) return [fault.laterPages, {}];
  if (fault.ignoreQuery) ["patient", "identifier"].forEach((key) => url.searchParams.delete(key));
  url.searchParams.set("_count", PAGE);
  const [status, page] = await medplum("GET", url.pathname.slice("/fhir".length) + url.search);
  if (offset + PAGE < page.total && !fault.noNextLink) {
    url.searchParams.set("_offset", fault.samePage ? offset : offset + PAGE);
    page.link = [{ relation: "next", url: (fault.nextOrigin ?? url.origin) + url.pathname + url.search }];
  }
  if (fault.outcome) {
    page.entry = [...(page.entry ?? []), { resource: { resourceType: "OperationOutcome", issue: [fault.outcome] } }];
  }
  return [status, page];
}

async function answer(request, body) {
  const url = new URL(request.url, `http://${request.headers.host}`);
  if (url.pathname === "/fault") {
    [fault, calls] = [JSON.parse(body), []];
    if (fault.revoke) tokens.clear();
    return [200, {}];
  }
  if (url.pathname === "/calls") return [200, calls];
  if (url.pathname === "/load") return medplum("POST", "/", JSON.parse(body));
  calls.push(request.url);
  if (url.pathname.endsWith("smart-configuration")) {
    return [200, { token_endpoint: `${fault.tokenOrigin ?? url.origin}/token` }];
  }
  if (url.pathname === "/token") return grant(new URLSearchParams(body), url.href);
  if (!tokens.has(request.headers.authorization)) return [401, {}];
  if (fault.busy-- > 0) return [429, {}, { "Retry-After": fault.retryAfter ?? "0" }];
  if (fault.redirect && !url.searchParams.has("_moved")) {
    url.searchParams.set("_moved", "");
    return [307, {}, { Location: fault.redirect + url.pathname + url.search }];
  }
  url.searchParams.delete("_moved");
  const [, , kind, id] = url.pathname.split("/");
  return id ? medplum("GET", `/${kind}/${fault.insteadOf ?? id}`) : search(url);
}

const server = createServer(async (request, response) => {
  const body = Buffer.concat(await request.toArray()).toString();
  const [status, content, headers] = await answer(request, body);
  response.writeHead(status, { "Content-Type": "application/fhir+json", ...headers });
  response.end(JSON.stringify(content));
}).listen(0, "127.0.0.1", () => console.log(server.address().port));
