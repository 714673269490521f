"use strict";

const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent);
const rows = [...document.querySelectorAll("#runs tbody tr")];
const hiddenMethods = new Set();
const DASHES = [["solid", "solid"], ["dash", "dashed"], ["dashdot", "double"]]; // Plotly's, CSS's

// Plotly reads its labels as a kind of HTML, and %{...} as a template.
const literal = (text) => text.replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const shortened = (text) => (text.length > 50 ? `${text.slice(0, 24)}…${text.slice(-25)}` : text);

function lookOf(method) {
  const index = data.methods.indexOf(method);
  const [dash, cssDash] = DASHES[Math.floor(index / data.colours.length) % DASHES.length];
  return { colour: data.colours[index % data.colours.length], dash, cssDash };
}

function draw(element, traces, xaxis, yaxis, height = 310) {
  const axis = ({ title, ...rest }) => ({
    title: { text: title, standoff: 8 }, gridcolor: "#eceff2", zeroline: false, automargin: true, ...rest,
  });
  const layout = {
    height, showlegend: false, hovermode: "closest", xaxis: axis(xaxis), yaxis: axis(yaxis),
    margin: { t: 24, r: 16, b: 44, l: 12 }, font: { family: "system-ui, sans-serif", color: "#1d232a" },
  };
  Plotly.react(element, traces, layout, {
    responsive: true, displaylogo: false, toImageButtonOptions: { format: "svg" },
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
  });
}

// A line with its interval. Where `n` says that seeds are missing, it is dotted.
function bandTraces(method, { x, value, low, high, n, all }, shape = "linear") {
  const { colour, dash } = lookOf(method);
  const known = x.map((_, i) => i).filter((i) => low[i] !== null);
  const edge = (y) => ({
    x: known.map((i) => x[i]), y: known.map((i) => y[i]),
    mode: "lines", line: { width: 0, shape }, hoverinfo: "skip",
  });
  const whole = value.map((y, i) => (!n || n[i] === all ? y : null));
  const text = x.map((_, i) => (low[i] === null ? "" : ` [${low[i]}, ${high[i]}]`) + (n ? `, n=${n[i]}` : ""));
  return [
    edge(low),
    { ...edge(high), fill: "tonexty", fillcolor: `${colour}2b` },
    {
      x, y: value, text, mode: "lines", line: { color: colour, width: whole.includes(null) ? 1.3 : 0, dash: "dot", shape },
      hovertemplate: `${literal(method)}<br>%{x}: %{y}%{text}<extra></extra>`,
    },
    {
      x, y: whole, mode: whole.filter((y) => y !== null).length > 1 ? "lines" : "markers", hoverinfo: "skip",
      line: { color: colour, width: 2.2, dash, shape }, marker: { color: colour },
    },
  ];
}

function seedTraces(method, seeds) {
  return seeds.map(({ id, x, y }) => ({
    x, y, mode: "lines", opacity: 0.55, line: { color: lookOf(method).colour, width: 1 },
    hovertemplate: `${literal(method)}, run ${literal(id)}<br>%{x}: %{y}<extra></extra>`,
  }));
}

const panels = new Map();
for (const task of new Set(data.groups.map((group) => group.task))) {
  const figure = $("#panels").appendChild(document.createElement("figure"));
  figure.appendChild(document.createElement("figcaption")).textContent = task;
  panels.set(task, figure.appendChild(document.createElement("div")));
}

function drawCurves() {
  const metric = $("#metric").value;
  const isMain = metric === data.metric; // only that one comes with times and single seeds
  $("#axis").disabled = $("#seeds").disabled = !isMain;
  const axis = isMain ? $("#axis").value : "steps";
  const listed = new Set(rows.filter((row) => !row.hidden).map((row) => row.dataset.group));
  const groups = data.groups.filter((group, i) => listed.has(`${i}`) && Object.hasOwn(group.bands[axis], metric));
  // All are shown or hidden first, since that sets the width of each.
  for (const [task, panel] of panels) panel.parentElement.hidden = !groups.some((group) => group.task === task);
  for (const [task, panel] of panels) {
    if (panel.parentElement.hidden) continue;
    const traces = groups.filter((group) => group.task === task).flatMap(({ method, bands, seeds }) => [
      ...bandTraces(method, bands[axis][metric]),
      ...(isMain && $("#seeds").checked ? seedTraces(method, seeds[axis]) : []),
    ]);
    const xTitle = axis === "steps" ? "Environment steps" : "Wall-clock time (s)";
    draw(panel, traces, { title: xTitle }, { title: literal(data.titles[metric]) });
    Plotly.Plots.resize(panel);
  }
}

// One interval on each line, the first on top.
function drawIntervals(element, estimates, label, xaxis) {
  const traces = estimates.map((estimate, i) => {
    const [[value], [low], [high]] = [estimate.value, estimate.low, estimate.high];
    const color = lookOf(estimate.method).colour;
    return [
      { x: [low, high], y: [-i, -i], mode: "lines", line: { color, width: 14 }, opacity: 0.35, hoverinfo: "skip" },
      {
        x: [value], y: [-i], mode: "markers", marker: { color, size: 9 }, cliponaxis: false,
        hovertemplate: `${literal(label(estimate, String))}: %{x}<extra></extra>`,
      },
    ];
  });
  const yaxis = {
    tickvals: estimates.map((_, i) => -i), range: [0.4 - estimates.length, 0.6], showgrid: false, fixedrange: true,
    ticktext: estimates.map((estimate) => `${literal(label(estimate, shortened))} `),
  };
  draw(element, traces.flat(), xaxis, yaxis, Math.max(280, 70 + 24 * estimates.length));
}

function drawStatistics() {
  const index = Number($("#scope").value);
  const comparison = data.comparisons[index];
  if (!comparison) return;
  document.querySelectorAll(".scope").forEach((scope, i) => { scope.hidden = i !== index; });
  const score = comparison.normalised ? "Normalised score" : "Score";
  $("#improvement").parentElement.hidden = !comparison.improvement.length;
  drawIntervals($("#iqm"), comparison.iqm, (e, fit) => fit(e.method), { title: score });
  if (comparison.improvement.length) {
    drawIntervals($("#improvement"), comparison.improvement, (e, fit) => `${fit(e.method)} > ${fit(e.other)}`,
      { title: "Probability", range: [0, 1], tickvals: [0, 0.25, 0.5, 0.75, 1] });
  }
  draw($("#profiles"), comparison.profiles.flatMap((profile) => bandTraces(profile.method, profile, "hv")),
    { title: `${score} τ` }, { title: "Share of runs above τ", range: [-0.03, 1.03] }, 280);
  for (const id of ["#iqm", "#profiles"]) Plotly.Plots.resize($(id));
}

// A row stays if it holds every word, and none of those that start with a minus.
function filterRuns() {
  const words = $("#filter").value.toLowerCase().split(/\s+/).filter((word) => word && word !== "-");
  for (const row of rows) {
    const text = [row.dataset.label, ...[...row.cells].map((cell) => cell.textContent)].join(" ").toLowerCase();
    const matches = words.every((word) => (word[0] === "-" ? !text.includes(word.slice(1)) : text.includes(word)));
    row.hidden = !matches || hiddenMethods.has(data.groups[row.dataset.group]?.method);
  }
  $("#shown").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
  drawCurves();
}

function sortRuns(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const collator = new Intl.Collator("en", { numeric: true });
  rows.sort((one, other) => {
    const [a, b] = [one, other].map((row) => row.cells[heading.cellIndex]);
    if (!("value" in a.dataset)) return sign * collator.compare(a.textContent, b.textContent);
    const [x, y] = [Number(a.dataset.value), Number(b.dataset.value)];
    return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y); // no value: last
  });
  $("#runs tbody").append(...rows);
}

for (const method of data.methods) {
  const button = $("#methods").appendChild(document.createElement("button"));
  button.textContent = method;
  button.style.setProperty("--colour", lookOf(method).colour);
  button.style.setProperty("--dash", lookOf(method).cssDash);
  button.setAttribute("aria-pressed", true);
  button.onclick = () => {
    if (!hiddenMethods.delete(method)) hiddenMethods.add(method);
    button.setAttribute("aria-pressed", !hiddenMethods.has(method));
    filterRuns();
  };
}
for (const heading of document.querySelectorAll("#runs th")) heading.onclick = () => sortRuns(heading);
for (const id of ["#metric", "#axis", "#seeds"]) $(id).onchange = drawCurves;
$("#scope").onchange = drawStatistics;
$("#filter").oninput = filterRuns;
$("#statistics").classList.toggle("stacked", data.methods.some((method) => method.length > 14));
filterRuns();
drawStatistics();
