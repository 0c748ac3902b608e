"""Converts SmolLM2 to GGUF, for the engines that support no other format."""

import json

import gguf
import numpy as np


def convert_to_gguf(model_directory, output_path):
    config = json.loads((model_directory / "config.json").read_text())
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(output_path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    tokenizer = json.loads((model_directory / "tokenizer.json").read_text())
    vocabulary, special = tokenizer["model"]["vocab"], {t["id"] for t in tokenizer["added_tokens"]}
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    token_types = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    writer.add_token_types([token_types[number in special] for number in range(len(vocabulary))])
    gguf.SpecialVocab(model_directory, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in _read_tensors(model_directory / "model.safetensors"):
        if count := {"q_proj": heads, "k_proj": kv_heads}.get(name.split(".")[-2]):
            # GGUF interleaves the rotary embedding dimensions.
            tensor = (
                tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            )
        quantization_type = gguf.GGMLQuantizationType["Q8_0" if tensor.ndim == 2 else "F32"]
        new_name = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(
            new_name, gguf.quantize(tensor, quantization_type), raw_dtype=quantization_type
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _read_tensors(path):
    """Yield the name and float32 values of each bfloat16 tensor in a safetensors file."""
    data = memoryview(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__":
            begin, end = entry["data_offsets"]
            raw_values = np.frombuffer(data[start + begin : start + end], np.uint16)
            yield (
                name,
                (raw_values.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"]),
            )
