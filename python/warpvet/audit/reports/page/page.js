"use strict";

const PAGE = 100;
const FIELDS_OF_A_FINDING = 7;
const byId = (id) => document.getElementById(id);
const { rows: packed, words, readings: packedReadings, kinds, texts } = JSON.parse(byId("listing").textContent);

const readings = packedReadings.map(({ faults, holds, profiles }) => ({
  holds,
  faults: faults.map((fault) => words[fault]),
  // Each is a verdict, and then the gates that failed.
  profiles: Object.fromEntries(Object.entries(profiles).map(([profile, outcome]) => [profile, words[outcome]])),
}));

const rows = packed.map(([id, reading, operator, stock, accepted, disputed, reason, sources, seen]) => ({
  id, accepted, disputed, sources, seen,
  reading: readings[reading],
  operator: words[operator],
  stock: words[stock],
  reason: words[reason],
}));

// Characters that could hide or reorder a kernel's code are spelled out.
function visible(text) {
  return text.replace(/(?!\t)[\p{C}\p{Zl}\p{Zp}]/gu, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);
}

// The one way that anything enters the page, and strings enter it as text.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  for (const child of children) element.append(typeof child === "string" ? visible(child) : child);
  return element;
}

function findingsOf(row) {
  return row.reading.faults.map(([gate, kind, severity, level], index) => {
    const fields = row.seen.slice(index * FIELDS_OF_A_FINDING, (index + 1) * FIELDS_OF_A_FINDING);
    const [line, sourceLine, detail, input, conditions, file, accepted] = fields.map((word) => words[word]);
    return { gate, kind, severity, level, line, sourceLine, detail, input, conditions, file, accepted };
  });
}

function showFinding(finding) {
  const [headline, help] = kinds[finding.kind] ?? [finding.kind, ""];
  const label = `${finding.severity === "fail" ? "error" : "warning"}[${finding.gate}]`;
  const facts = [
    finding.line && `${finding.file ? `${finding.file}, ` : ""}line ${finding.line}: ${finding.sourceLine ?? ""}`,
    finding.input && `input: ${finding.input}`,
    finding.conditions && `probe: ${finding.conditions}`,
    finding.detail,
    finding.level && `level: ${finding.level}`,
    finding.accepted && `accepted: ${finding.accepted}`,
    help && `help: ${help}`,
  ];
  return make("div", "finding",
    make("h3", "", make("span", finding.severity, label), ` ${headline} (${finding.kind})`),
    make("ul", "", ...facts.filter(Boolean).map((fact) => make("li", "", fact))));
}

function showSource(role, text, blamed) {
  const lines = make("ol", role);
  text.trimEnd().split("\n").forEach((line, index) => {
    lines.append(make("li", blamed.includes(index + 1) ? "blamed" : "", line || " "));
  });
  const source = make("details", "", make("summary", "", role), lines);
  source.open = role === "kernel";
  return source;
}

function showOpened(row) {
  const findings = findingsOf(row);
  const facts = [
    ...Object.entries(row.reading.profiles).map(([profile, [verdict]]) => `${profile} profile: ${verdict}`),
    row.reading.holds && `highest level held: ${row.reading.holds}`,
    row.stock && `stock test: ${row.stock}`,
    row.accepted !== null && `its own harness: ${row.accepted ? "accepted" : "rejected"}`,
  ];
  const opened = make("div", "opened", make("p", "facts", facts.filter(Boolean).join("; ")), ...findings.map(showFinding));
  if (row.sources) {
    const [problem, kernel] = row.sources.map((number) => texts[number]);
    const blamed = findings.filter(({ file }) => !file).map(({ line }) => line);
    opened.append(showSource("problem", problem, []), showSource("kernel", kernel, blamed));
  } else if (row.operator) {
    opened.append(make("p", "facts", "The page has no room for this kernel's source. The database holds it."));
  }
  return opened;
}

function showRow(row) {
  const [verdict, ...gates] = row.reading.profiles[byId("profile").value];
  const about = [row.operator, row.reading.holds && `holds ${row.reading.holds}`, gates.join(" "), row.reason].filter(Boolean).join(" \u00b7 ");
  const item = make("details", "", make("summary", "", make("b", verdict, verdict), make("span", "id", row.id), make("i", "", about)));
  item.addEventListener("toggle", () => item.append(showOpened(row)), { once: true });
  return item;
}

let matching = [];

function showMore() {
  const list = byId("list");
  list.append(...matching.slice(list.children.length, list.children.length + PAGE).map(showRow));
  const shown = list.children.length < matching.length ? `; the first ${list.children.length} are shown` : "";
  byId("count").textContent = `${matching.length} of ${rows.length} rows match${shown}`;
  byId("more").hidden = !shown;
}

function filter() {
  const [profile, verdict, gate, operator] = ["profile", "verdict", "gate", "operator"].map((id) => byId(id).value);
  const search = byId("search").value.trim().toLowerCase();
  const holds = byId("holds")?.value ?? "any";
  const disputedOnly = byId("disputed").checked;
  const mentions = (row) => [row.id, row.reason ?? "", ...row.reading.faults.map(([, kind]) => kind)]
    .some((text) => text.toLowerCase().includes(search));
  matching = rows.filter((row) => {
    const [itsVerdict, ...itsGates] = row.reading.profiles[profile];
    return (verdict === "any" || verdict === itsVerdict) && (gate === "any" || itsGates.includes(gate)) &&
      (holds === "any" || holds === row.reading.holds) &&
      (operator === "any" || operator === row.operator) && (row.disputed || !disputedOnly) && (!search || mentions(row));
  });
  byId("list").replaceChildren();
  showMore();
}

byId("filters").addEventListener("input", filter);
byId("more").addEventListener("click", showMore);
filter();
