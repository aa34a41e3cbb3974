"""Hugging Face folders of real architectures with a few random weights. They prove paths, not quality."""

import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

LAYERS = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = LAYERS | {"image_size": 28, "patch_size": 14}
SQUARE = {"size": {"height": 28, "width": 28}}
WORDS = ["<pad>", "<unk>", "<s>", "</s>", ".", "A", "ĠA", "Ġman", "Ġdog", "Ġred", "Ġruns", "Ġthe", "Ġimage"]
TEXT = LAYERS | {"vocab_size": 24, "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
CHAT = (
    "{% for message in messages %}{{ message['role'] }}: {% for part in message['content'] %}"
    "{{ '<image>' if part['type'] == 'image' else part['text'] }}{% endfor %}<end_of_utterance>{% endfor %}"
)


def tokenizer():
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.ByteLevel()
    special = {"pad_token": "<pad>", "unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    return hf.PreTrainedTokenizerFast(tokenizer_object=words, **special)


def siglip():
    config = hf.SiglipConfig(text_config=TEXT | {"max_position_embeddings": 8}, vision_config=VISION)
    return hf.SiglipModel(config), hf.SiglipImageProcessor(**SQUARE), tokenizer()


def clip():
    text = TEXT | {"max_position_embeddings": 8}
    config = hf.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=12)
    return hf.CLIPModel(config), hf.CLIPImageProcessor(size=28, crop_size=28), tokenizer()


def vit():
    return hf.ViTForImageClassification(hf.ViTConfig(**VISION)), hf.ViTImageProcessor(**SQUARE)


def resnet():
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 20], depths=[1, 1])
    return hf.ResNetForImageClassification(config), hf.ConvNextImageProcessor(size={"shortest_edge": 28})


def depth_anything(kind="relative"):
    backbone = hf.Dinov2Config(
        **VISION | {"num_hidden_layers": 2}, out_indices=[1, 2], reshape_hidden_states=False
    )
    config = hf.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        reassemble_factors=[2, 1],
        neck_hidden_sizes=[8, 8],
        fusion_hidden_size=8,
        head_hidden_size=8,
        depth_estimation_type=kind,
        initializer_range=0.1,
    )
    module = hf.DepthAnythingForDepthEstimation(config)
    module.head.conv3.weight.data.abs_()  # or the last ReLU may leave nothing
    return module, hf.DPTImageProcessor(**SQUARE, keep_aspect_ratio=True, ensure_multiple_of=14)


def metric_depth():
    return depth_anything("metric")


def blip():
    config = hf.BlipConfig(
        text_config=TEXT | {"sep_token_id": 3, "initializer_range": 1.0},
        vision_config=VISION | {"initializer_range": 1.0},
    )
    return hf.BlipForConditionalGeneration(config), hf.BlipImageProcessor(**SQUARE), tokenizer()


def encoder_decoder():
    decoder = hf.GPT2Config(n_embd=16, n_layer=1, n_head=2, vocab_size=24, bos_token_id=2, eos_token_id=3)
    config = hf.VisionEncoderDecoderConfig.from_encoder_decoder_configs(hf.ViTConfig(**VISION), decoder)
    module = hf.VisionEncoderDecoderModel(config)
    module.generation_config.update(decoder_start_token_id=2, pad_token_id=0)
    return module, hf.ViTImageProcessor(**SQUARE), tokenizer()


def smolvlm():
    pixels = hf.Idefics3ImageProcessor(size={"longest_edge": 56}, max_image_size={"longest_edge": 28})
    processor = hf.Idefics3Processor(pixels, tokenizer(), image_seq_len=1, chat_template=CHAT)
    config = hf.Idefics3Config(
        text_config=TEXT | {"model_type": "llama", "initializer_range": 1.0},
        vision_config=VISION | {"initializer_range": 1.0},
        image_token_id=processor.image_token_id,
        pad_token_id=0,
    )
    return hf.Idefics3ForConditionalGeneration(config), processor


def save(build, folder, seed=0, without=None):
    """`without` leaves out the weights whose names hold it."""
    torch.manual_seed(seed)
    module, *others = build()
    state = {key: value for key, value in module.state_dict().items() if not (without and without in key)}
    module.save_pretrained(folder, state_dict=state)
    for part in others:
        part.save_pretrained(folder)
    return folder
