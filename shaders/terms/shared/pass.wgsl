// A pass of a term. Its entry point is in the term's own file.

{% include "band/rows.wgsl" %}
