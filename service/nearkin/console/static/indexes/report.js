// The training report of an index's model.

import { barPlot, linePlot } from "../ui/chart.js";
import { h } from "../ui/dom.js";
import { count, counted, figure, moment, percent, sentence, targetText } from "../ui/format.js";
import { facts } from "../ui/parts.js";
import { linearScale, logScale, wholeScale } from "../ui/scale.js";

const numbered = (values) => values.map((value, at) => [at + 1, value]);

const panel = (title, explanation, content) =>
  h("figure.card", h("figcaption", h("h3", title), h("p.quiet", explanation)), content);

const plotted = (title, explanation, plot) =>
  panel(title, explanation, linePlot({ label: title, ...plot }));

function recall({ recall_curve: curve }, target) {
  if (!curve.length || !target) return null; // an index of codes alone cannot spend this effort
  // With a single list every row is scanned, and only the reranking grows.
  const isScanFixed = curve[0].rows_scanned === curve.at(-1).rows_scanned;
  const effort = isScanFixed ? "rows_reranked" : "rows_scanned";
  const points = curve.map((step) => [Math.max(1, step[effort]), step.recall]);
  return plotted("Recall against effort", "A search does the least work that meets its target.", {
    x: { title: sentence(effort), scale: logScale },
    y: { scale: linearScale, show: percent },
    series: [{ name: "Recall@10", look: "main", points }],
    level: { name: `Target of ${targetText(target)}`, value: target },
  });
}

function losses({ losses }) {
  if (!losses.length) return null;
  return plotted("Loss per round", "Mean squared error while the model was learning.", {
    x: { title: "Round", scale: wholeScale },
    y: { scale: linearScale },
    series: [{ name: "Loss", look: "main", points: numbered(losses) }],
  });
}

function variances({ report }) {
  if (!report.variances_after.length) return null;
  return plotted("Variance per subspace", "Before and after the rotation shares it out.", {
    x: { title: "Subspace", scale: wholeScale },
    y: { scale: linearScale, spans: [0] },
    series: [
      { name: "Before", look: "other", points: numbered(report.variances_before) },
      { name: "After", look: "main", points: numbered(report.variances_after) },
    ],
  });
}

function distortions({ distortion, report }) {
  const bars = [
    { name: "Plain PQ, held out", value: report.plain_pq_distortion, look: "other" },
    { name: "This model, held out", value: distortion, look: "main" },
    { name: "This model, training rows", value: report.training_distortion, look: "main" },
    { name: "Gaussian, this split", value: report.gaussian.this_split, look: "theory" },
    { name: "Gaussian, Shannon's limit", value: report.gaussian.shannon, look: "theory" },
  ];
  const explanation = "Mean squared error at this code size, and in theory.";
  return panel("Distortion", explanation, barPlot(bars.filter(({ value }) => value !== null)));
}

function details(model) {
  const { bias, list_balance: lists } = model.report;
  const sizes = [lists.smallest, lists.median, lists.largest].map(count);
  return facts([
    ["Quantizer", model.quantizer],
    ["Rotation", model.rotation],
    ["Code", `${model.subquantizers} × ${model.bits} bits`],
    ["Partition", `${model.partition}, ${counted(model.lists, "list")}`],
    ["Lists per row", model.spill ? "2" : "1"],
    ["Smallest, median, largest list", sizes.join(", ")],
    ["Imbalance, where 1 is even", figure(lists.imbalance)],
    ["Bias of distances", `${percent(bias.corrected)}; uncorrected ${percent(bias.uncorrected)}`],
    ["Trained on", `${count(model.training_rows)} ${model.trained_on}`],
    ["Held out", count(model.held_out_rows)],
    ["Trained at", moment(model.trained_at)],
  ]);
}

export const report = ({ model, target_recall }) =>
  h(
    "div.panels",
    [recall(model, target_recall), losses(model), variances(model), distortions(model)],
    h("div.card.details", h("h3", "Model"), details(model)),
  );
