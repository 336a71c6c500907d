// Fills in an empty form by its menus, boxes and buttons alone, and returns what each case gave.
async (cases) => {
  const { fields } = await import("/static/form/fields.js");
  const WORDS = { true: "yes", false: "no", null: "none" };
  const TYPES = { number: "A number", string: "Text", object: "One for each name" };
  const tagOf = (value) => value?.method ?? value?.type;

  function type(input, value) {
    if (input.matches(".code") && !input.closest(".formula")) throw new Error("It takes JSON.");
    const isParameter = input.ariaLabel?.startsWith("Parameter");
    input.value = isParameter ? value.match(/\((.*)\)/)[1] : (value ?? "none");
    input.dispatchEvent(new Event("input"));
    if (!input.validity.valid) throw new Error(input.validationMessage);
  }

  function choose(menu, value) {
    const names = [...menu.options].map((option) => option.text);
    const record = names.slice(1).find((name) => /^[A-Z]/.test(name) && !Object.values(TYPES).includes(name));
    const text = typeof value === "string" && value.replace(/\(.*/, "(…)");
    const wanted = [
      text || WORDS[value],
      Array.isArray(value) ? "A list" : TYPES[typeof value],
      record,
      tagOf(value),
    ];
    menu.selectedIndex = names.indexOf(wanted.find((name) => names.includes(name)));
    menu.dispatchEvent(new Event("change"));
  }

  function enter(place, value) {
    const control = place?.querySelector(".boxes, .picks, .nested, select, input");
    if (!control) return;
    if (control.type === "checkbox")
      return Object.assign(control, { checked: value }).dispatchEvent(new Event("change"));
    if (control.matches("input")) return type(control, value);
    if (control.matches("select")) {
      choose(control, value);
      return enter(control.closest(".union")?.firstChild === control ? control.nextSibling : null, value);
    }
    if (control.matches(".boxes")) return [value].flat().forEach((each) => enter(control.lastChild, each));
    if (control.matches(".nested")) {
      const own = [...control.querySelectorAll(":scope > .fields > *, :scope > details > .fields > *")];
      return own.forEach(
        (each) => each.dataset.field in Object(value) && enter(each, value[each.dataset.field]),
      );
    }
    const adder = control.nextSibling;
    const isMap = adder.textContent === "Add entry";
    const isOneList = adder.matches("button") && typeof value[0] === "number";
    for (const item of isMap ? Object.entries(value) : isOneList || !Array.isArray(value) ? [value] : value) {
      adder.matches("select") ? choose(adder, item) : adder.click();
      const row = control.lastChild;
      if (isMap) type(row.querySelector("input"), item[0]);
      if (isMap) row.querySelector("input").remove();
      enter(row, isMap ? item[1] : item);
    }
  }

  return JSON.parse(cases).map(([schema, value]) => {
    let given;
    const slot = { set: (spec) => (given = spec?.it), scope: { columns: () => ["a", "b"], path: [] } };
    const form = document.createElement("form");
    form.append(
      ...fields({ properties: { it: schema } }, slot)
        .flat()
        .filter(Boolean),
    );
    try {
      enter(form, value);
    } catch (error) {
      given = error.message;
    }
    return JSON.stringify(given) ?? "null";
  });
};
