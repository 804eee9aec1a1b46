// Finds each class's threshold for a wanted precision or recall.

function showThresholds() {
  const measure = element("measure").value;
  const wanted = Math.min(Math.max(element("wanted").valueAsNumber / 100 || 0, 0), 1);
  const percent = (share) => `${(Math.floor(1000 * share + 1e-6) / 10).toFixed(1)}%`;
  for (const row of element("thresholds").querySelectorAll("[data-points]")) {
    const points = JSON.parse(row.dataset.points); // [threshold, precision, recall], by rising recall
    const point =
      measure === "precision"
        ? points.findLast(([, precision]) => precision >= wanted)
        : points.find(([, , recall]) => recall >= wanted);
    const [threshold, precision, recall] = point ?? [];
    const texts = point
      ? [threshold, percent(precision), percent(recall), `--threshold ${threshold}`]
      : ["not reached", "–", "–", ""];
    row.querySelectorAll("output").forEach((cell, k) => (cell.value = texts[k]));
  }
  for (const flag of document.querySelectorAll(".wanted-flag")) {
    flag.textContent = `--${measure} ${Number(wanted.toFixed(4))}`;
  }
}

if (element("thresholds")) {
  element("thresholds").addEventListener("input", showThresholds);
  addEventListener("pageshow", showThresholds);
  showThresholds();
}
