// Times ggml's flash attention on its Vulkan back end. programs.py describes the arguments and files.
// With TIME_GGML_F16_SUMS set, ggml may keep its sums in f16.

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-vulkan.h>

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

static void require(bool holds, const std::string &complaint) {
    if (!holds) {
        std::cerr << complaint << '\n';
        std::exit(1);
    }
}

// The values in a file, or none if there is no such file.
template <typename T> static std::vector<T> read_values(const char *file) {
    if (!std::filesystem::exists(file)) return {};
    std::vector<T> values(std::filesystem::file_size(file) / sizeof(T));
    std::ifstream stream(file, std::ios::binary);
    stream.read(reinterpret_cast<char *>(values.data()), values.size() * sizeof(T));
    require(stream.good(), std::string("cannot read ") + file);
    return values;
}

template <typename T> static void upload(ggml_tensor *tensor, const std::vector<T> &values) {
    require(values.size() * sizeof(T) == ggml_nbytes(tensor), "an input has the wrong size");
    ggml_backend_tensor_set(tensor, values.data(), 0, ggml_nbytes(tensor));
}

static void upload_floats(ggml_tensor *tensor, const char *file) {
    const auto values = read_values<float>(file);
    if (tensor->type == GGML_TYPE_F32) return upload(tensor, values);
    std::vector<ggml_fp16_t> halves(values.size());
    ggml_fp32_to_fp16_row(values.data(), halves.data(), values.size());
    upload(tensor, halves);
}

// ggml takes biases and masks alike as one additive f16 tensor.
static std::vector<ggml_fp16_t> read_mask() {
    const auto visible = read_values<uint8_t>("visible.u8");
    auto terms = read_values<float>("bias.f32");
    if (terms.empty()) terms.resize(visible.size());
    std::vector<ggml_fp16_t> mask(terms.size());
    for (size_t pair = 0; pair < mask.size(); pair++) {
        const bool is_visible = visible.empty() || visible[pair % visible.size()];
        mask[pair] = ggml_fp32_to_fp16(is_visible ? terms[pair] : -INFINITY);
    }
    return mask;
}

// ggml's result is [queries, heads, size].
static void write_output(const ggml_tensor *output) {
    std::vector<char> bytes(ggml_nbytes(output));
    ggml_backend_tensor_get(output, bytes.data(), 0, bytes.size());
    std::ofstream stream("output.f32", std::ios::binary);
    for (int64_t head = 0; head < output->ne[1]; head++) {
        for (int64_t row = 0; row < output->ne[2]; row++) {
            stream.write(&bytes[row * output->nb[2] + head * output->nb[1]], output->nb[1]);
        }
    }
    require(stream.flush().good(), "cannot write output.f32");
}

int main(int count, char **arguments) {
    require(count == 9, "expected eight numbers");
    const auto number = [&](int index) { return std::stol(arguments[index]); };
    const long calls = number(1), heads = number(2), key_heads = number(3);
    const long queries = number(4), keys = number(5), size = number(6);
    const ggml_type key_type = number(8) ? GGML_TYPE_F16 : GGML_TYPE_F32;

    ggml_backend_t device = ggml_backend_vk_init(0);
    require(device, "ggml found no Vulkan device");
    const size_t room = 8 * ggml_tensor_overhead() + ggml_graph_overhead();
    ggml_context *context = ggml_init({.mem_size = room, .mem_buffer = nullptr, .no_alloc = true});

    // ggml takes queries only in f32.
    ggml_tensor *q = ggml_new_tensor_3d(context, GGML_TYPE_F32, size, queries, heads);
    ggml_tensor *k = ggml_new_tensor_3d(context, key_type, size, keys, key_heads);
    ggml_tensor *v = ggml_dup_tensor(context, k);
    const auto terms = read_mask();
    ggml_tensor *mask = nullptr;
    if (!terms.empty()) {
        mask = ggml_new_tensor_3d(context, GGML_TYPE_F16, keys, queries, terms.size() / (keys * queries));
    }
    ggml_tensor *output = ggml_flash_attn_ext(context, q, k, v, mask, 1.0 / std::sqrt(size), 0, 0);
    if (!std::getenv("TIME_GGML_F16_SUMS")) ggml_flash_attn_ext_set_prec(output, GGML_PREC_F32);
    require(ggml_backend_supports_op(device, output), "ggml does not support this call");
    ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, output);

    require(ggml_backend_alloc_ctx_tensors(context, device), "ggml could not allocate the tensors");
    upload_floats(q, "q.f32");
    upload_floats(k, "k.f32");
    upload_floats(v, "v.f32");
    if (mask) upload(mask, terms);

    for (long call = 0; call < calls; call++) {
        const auto start = std::chrono::steady_clock::now();
        require(ggml_backend_graph_compute(device, graph) == GGML_STATUS_SUCCESS, "the call failed");
        const auto elapsed = std::chrono::steady_clock::now() - start;
        std::cout << std::chrono::duration<double, std::milli>(elapsed).count() << '\n';
    }
    write_output(output);
}
