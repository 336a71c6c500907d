// The list of jobs.

import { byId, h } from "../dom.js";
import { kinds } from "../form/schema.js";
import { filterBy, listJobs } from "../lists.js";
import { inOrder, kindName } from "../words.js";

document.title = "Jobs · Restrap";
byId("kinds").append(...inOrder(kinds).map((kind) => h("option", { value: kind }, kindName(kind))));
filterBy(byId("filters"), listJobs(byId("jobs"), 50));
