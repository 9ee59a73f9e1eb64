// Reads a list of transactions. Validates each with two libraries, posts them in turn to
// Medplum's server, and prints what was found and what is stored.
import { readFileSync } from "node:fs";
import * as core from "@medplum/core";
import { readJson } from "@medplum/definitions";
import { FhirRouter, MemoryRepository, makeSimpleRequest } from "@medplum/fhir-router";
import fhir from "fhir";

for (const part of ["types", "resources"]) {
  core.indexStructureDefinitionBundle(readJson(`fhir/r4/profiles-${part}.json`));
}
core.indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));
const [router, repository] = [new FhirRouter(), new MemoryRepository()];
const call = async (...request) => (await router.handleRequest(makeSimpleRequest(...request), repository))[1];
const found = { medplum: [], fhir: [], statuses: [], stored: {} };

for (const bundle of JSON.parse(readFileSync(0))) {
  for (const resource of [bundle, ...bundle.entry.map((entry) => entry.resource)]) {
    try {
      core.validateResource(resource);
    } catch (error) {
      found.medplum.push(error.message);
    }
    const { messages } = new fhir.Fhir().validate(resource, { errorOnUnexpected: true });
    found.fhir.push(...messages.filter((message) => message.severity === "error"));
  }
  found.statuses.push((await call("POST", "/", bundle)).entry.map((entry) => entry.response.status));
}
for (const kind of ["Device", "DocumentReference", "Observation", "RiskAssessment", "DiagnosticReport", "Provenance"]) {
  for (const { resource } of (await call("GET", `/${kind}?_count=1000`)).entry ?? []) {
    found.stored[`${kind}/${resource.id}`] = await call("GET", `/${kind}/${resource.id}`);
  }
}
console.log(JSON.stringify(found));
