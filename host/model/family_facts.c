/* What sets families apart, other than transformers' renames. Facts about transformers 5 were seen in `./dev sweep`,
 * and those about vLLM come from its models' packed_modules_mapping and stacked parameters. */
#include "model/family.h"

#define ENDING(names) "re:(.*\\.)?(" names ")$"

const clqi_family clqi_family_facts[] = {
    {"clvp decision_transformer gpt-sw3 gpt2 imagegpt jukebox openai-gpt", .traits = CLQI_TRANSPOSED},
    {"granite_speech granite_speech_plus", .tower = "encoder"},

    /* Experts. */
    {"afmoe axk1 axk2 bailing_hybrid beam cohere2_moe deepseek_ocr2 deepseek_v2 deepseek_v3 deepseek_v32 dots1 "
     "ernie4_5_moe exaone_moe flex_olmo flint glm4_moe glm4_moe_lite glm4v_moe glm5_next glm5_next_text glm_moe_dsa "
     "hunyuan_v1_moe hy_v3 jamba kimi_k25 kolibri1 kolibri1_1 laguna longcat_flash mellum mimo_v2_flash minicpm5_moe "
     "nemo_speechlm nemotron_h nemotron_h_omni olmoe param2moe qwen3_5_moe qwen3_5_moe_text qwen3_next qwen3_omni_moe "
     "qwen3_omni_moe_thinker qwen4_exp qwen4_exp_text qwen4_moe qwen4_moe_text sarvam_mla sarvam_moe solar_open",
     .experts = CLQI_EXPERTS_OUT_IN},
    {"deepseek_v4 kimi_linear lfm2_moe minimax minimax_m2 minimax_m3_vl mixtral phimoe", .expert_matrices = "w1 w3 w2",
     .experts = CLQI_EXPERTS_OUT_IN},
    /* These load experts apart only under their first names, which a file with stacks no longer has. */
    {"mistral_large4 mistral_large4_text unlimited_ocr", .traits = CLQI_JOINS_EXPERTS},
    {"qwen2_moe qwen3_moe", .experts = CLQI_EXPERTS_OUT_IN, .traits = CLQI_NEVER_STACKED},
    {"llama4 llama4_text", .experts = CLQI_EXPERTS_IN_OUT, .traits = CLQI_NEVER_STACKED},
    {"aria aria_text dbrx ergo gemma4 gemma4_text glm4v_moe_text gpt_oss granitemoe granitemoe_swa granitemoehybrid "
     "granitemoeshared hy_v4 hy_v4_vl_text inkling2 inkling2_loop inkling2_loop_text inkling2_text inkling_text jetmoe "
     "lara_mini minimax_m3_vl_text mistral4 muse_spark muse_spark_text openai_privacy_filter qwen3_vl_moe "
     "qwen3_vl_moe_text step3p7 zaya",
     .traits = CLQI_WANTS_STACKS},

    /* How transformers 5 sets a model up and reads its weights. */
    {"bridgetower chinese_clip chinese_clip_vision_model chmv2 clap clipseg colmodernvbert dinov3_vit "
     "falcon falcon_mamba gpt_bigcode grounding-dino groupvit hiera ijepa kosmos-2 longt5 lw_detr lw_detr_vit mamba "
     "mamba2 mask2former mgp-str mlcd mlcd_vision_model mm-grounding-dino modernbert modernbert-decoder modernvbert "
     "mt5 nanochat neomme omdet-turbo oneformer owlv2 owlvit pi05 pix2struct pop2piano pvt pvt_v2 recurrent_gemma "
     "rf_detr rf_detr_dinov2 rwkv seggpt siglip siglip2 siglip2_vision_model siglip_vision_model "
     "switch_transformers t5 timesformer udop umt5 videoprism videoprism_vision_model vitdet vitpose "
     "vitpose_backbone vjepa2 xclip xlstm",
     .traits = CLQI_READS_WEIGHTS},
    {"deformable_detr rt_detr rt_detr_v2", .traits = CLQI_TAKES_NO_PACKED},
    {"gradium_phonon_tts hrm_text molmo2_text molmo3_text nemo_speechlm unlimited_ocr", .traits = CLQI_SPLITS_SCALES},
    {"gemma3_text gemma3n_text", .traits = CLQI_SCALES_EMBEDDING},
    {"ctrl hy_v4 hy_v4_vl_text", .traits = CLQI_MIXES_TYPES},
    {"bailing_hybrid deformable_detr glm5_next glm5_next_text inkling2 inkling2_loop inkling2_loop_text "
     "inkling2_text kimi_linear minimax_m3_vl olmo_hybrid ovis2_5 rt_detr rt_detr_v2 step3p7",
     .traits = CLQI_CONVERTS_WEIGHTS},
    {"ergo inkling2 inkling2_loop inkling2_loop_text inkling2_text rf_detr step3p7 tipsv2 tipsv2_text_model",
     .traits = CLQI_HIDDEN_LINEARS},
    {"depth_anything dinov2 dinov2_with_registers ernie4_5_vl_moe prompt_depth_anything qianfan_ocr tipsv2 tipsv2_dpt "
     "tipsv2_vision_model",
     .traits = CLQI_NEVER_LOADS},

    /* Lookup tables under unusual names, layers of other classes, tied layers, and layers that the loader converts. */
    {"canine", .special = ENDING("HashBucketCodepointEmbedder_\\d+")},
    {"ctrl", .special = ENDING("w")},
    {"dab-detr", .special = ENDING("bbox_predictor\\..*")},
    {"deformable_detr grounding-dino mm-grounding-dino rt_detr rt_detr_v2",
     .special = ENDING("(bbox_embed|bbox_predictor|class_embed)(\\..*)?"), .traits = CLQI_HIDDEN_LINEARS},
    {"deepseek_v4", .special = ENDING("head")},
    {"inkling2 inkling2_loop inkling2_loop_text inkling2_text", .special = ENDING("unembed")},
    {"granite_speech5_ctc", .special = ENDING("encoder\\.out")},
    {"ibert", .special = ENDING("layer\\..*")},
    {"lw_detr mask2former rf_detr", .special = ENDING("query_feat|queries_features")},
    {"mistral_large4", .special = ENDING("vision_encoder\\..*\\.w[qk]")},
    {"neomme", .special = ENDING("embedding_projection")},
    {"ovis2 ovis2_5", .special = ENDING("visual_embeddings_table|vte")},
    {"phi4_multimodal", .special = ENDING("bias_values")},
    {"pi0", .special = ENDING("lm_head")},
    {"qwen2_5_omni qwen2_5_omni_thinker", .special = ENDING("audio_bos_eos_token")},
    {"sam sam2 sam3 sam3_lite_text sam3_tracker sam3_tracker_video sam3_video sam_hq",
     .special = ENDING("\\w+_tokens?|reference_points")},
    {"speecht5", .special = ENDING("pe_k")},
    {"unlimited_ocr", .special = ENDING("projector\\.layers")},
    {"tapas", .special = ENDING("token_type_embeddings_\\d+")},

    /* What transformers holds in f32 in a 16-bit model. */
    {"afmoe gpt_oss",
     .f32_modules = "norm q_norm k_norm input_layernorm post_attention_layernorm pre_mlp_layernorm post_mlp_layernorm"},
    {"apertus1p5", .f32_modules = "vision_tokenizer audio_tokenizer"},
    {"blip-2 instructblip instructblipvideo", .f32_modules = "query_tokens qformer"},
    {"kyutai_speech_to_text", .f32_modules = "codec_model"},
    {"mt5 pop2piano t5 udop umt5", .f32_modules = "wo"},
    {"slanext", .f32_modules = "structure_attention_cell structure_generator"},
    {"voxtral", .f32_modules = "embed_positions"},

    /* tests/vllm/test_embeddings.py runs these. */
    {"granite llama mistral", .traits = CLQI_VLLM_PACKS_EMBEDDING | CLQI_VLLM_HIDES_EMBEDDING},
    {"gemma3_text phi3 qwen2 qwen2_moe qwen3 qwen3_moe smollm3", .traits = CLQI_VLLM_PACKS_EMBEDDING},

    /* vLLM's names. */
    {"bert roberta xlm-roberta", .vllm_renames = "attention.self>attention.output"},
    {"whisper", .vllm_renames = "^model.encoder>encoder ^model.decoder>decoder layers.#>layers.#.layers fc1>mlp.fc1 "
                                "fc2>mlp.fc2"},

    /* What vLLM fuses, besides the usual sets. */
    {"alice_ai", .fused_sets = "k_proj q_proj v_proj b_proj f_a_proj"},
    {"bailing_hybrid", .fused_sets = "k_proj q_proj v_proj b_proj"},
    {"beam", .fused_sets = "k_proj q_proj v_proj output_gate_proj"},
    {"glm5_next glm5_next_text", .fused_sets = "k_proj q_proj v_proj b_proj f_a_proj g_a_proj"},
    {"kimi_k3 kimi_k31 kimi_linear",
     .fused_sets = "k_proj q_proj v_proj b_proj f_a_proj g_proj, q_a_proj kv_a_proj_with_mqa g_proj"},
    {"minimax_m3_vl minimax_m3_vl_text", .fused_sets = "k_proj q_proj v_proj index_q_proj index_k_proj"},
    {"muse_spark muse_spark_text", .fused_sets = "k_proj q_proj v_proj gate_proj o_gate_proj"},
    {"olmo_hybrid ricursive", .fused_sets = "k_proj q_proj v_proj g_proj"},
    {"qwen4_exp qwen4_exp_text", .fused_sets = "key_proj value_proj, input_mix_weight_down block_inject_weight"},
    {"step5 step5_vl", .fused_sets = "k_proj q_proj v_proj g_proj sparse_indexer_q sparse_indexer_k sparse_indexer_z"},

    /* transformers calls these two fc1 and fc2, so no pattern could tell them apart in every loader. */
    {"kimi_k25", .fused_sets = "fc0 fc1"},
    {0},
};
