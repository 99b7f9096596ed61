// Cooperative matrices: squares of `SIDE`, which a subgroup multiplies together on tensor cores.
//
// A workgroup has a strip of rows for each of a few subgroups. A subgroup's size cannot be chosen, so
// there are threads for the largest, and any further subgroups repeat a strip.
//
// Matrices give no access to their elements, so all passes through workgroup memory, in lines of
// quads. Metal takes only arrays of single numbers there.

enable f16;
enable wgpu_cooperative_matrix;

const SIDE = {{ side }}u;
const STRIPS = {{ strips }}u;
const WORKGROUP = {{ threads }}u;

alias Left = coop_mat{{ side }}x{{ side }}<f16, A>;
alias Right = coop_mat{{ side }}x{{ side }}<f16, B>;
alias Sums = coop_mat{{ side }}x{{ side }}<f32, C>;
