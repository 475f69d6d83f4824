/* How transformers 5 renames linear layers as it loads them. model/loader_names.h explains the rules. */
#include "model/family.h"

const clqi_family clqi_family_renames[] = {
    {"altclip", .renames = "layer>layers"},
    {"aria audioflamingo3 llava llava_next llava_next_video llava_onevision mllama musicflamingo qwen2_audio "
     "video_llava vipllava voxtral",
     .renames = "^video_tower>model.video_tower ^image_tower>model.image_tower "
                "^multi_modal_projector>model.multi_modal_projector language_model.model>model.language_model "
                "language_model.lm_head>lm_head ^vision_tower>model.vision_tower ^audio_tower>model.audio_tower "
                "^vision_model>model.vision_model"},
    {"audio-spectrogram-transformer beit deit ijepa pixio swin vit vit_mae vivit",
     .renames = "encoder.layer>layers attention.query>q_proj attention.key>k_proj attention.value>v_proj "
                "attention.output.dense>attention.o_proj intermediate.dense>mlp.fc1 output.dense>mlp.fc2 "
                "self.query>q_proj self.key>k_proj self.value>v_proj"},
    {"axk2", .renames = "q_b_proj>q_gate_proj W_down>mlp.fc1 W_up>mlp.fc2"},
    {"aya_vision gemma3 glmasr got_ocr2 internvl mistral3 paligemma pp_chart2table voxtral_realtime",
     .renames = "^vision_tower>model.vision_tower ^multi_modal_projector>model.multi_modal_projector "
                "language_model.model>model.language_model ^audio_tower>model.audio_tower"},
    {"bailing_hybrid", .renames = "attention>self_attn self_attn.f_proj>self_attn.forget_gate.f_proj dense>o_proj "
                                  "word_embeddings>embed_tokens"},
    {"chmv2", .renames = "backbone.layer>backbone.model.layer"},
    {"cohere_asr",
     .renames = "pre_encode.out>subsampling.linear linear_q>q_proj linear_k>k_proj linear_v>v_proj linear_out>o_proj "
                "linear_pos>relative_k_proj transf_decoder._decoder>decoder "
                "first_sub_layer.query_net>self_attn.q_proj first_sub_layer.key_net>self_attn.k_proj "
                "first_sub_layer.value_net>self_attn.v_proj first_sub_layer.out_projection>self_attn.o_proj "
                "second_sub_layer.query_net>encoder_attn.q_proj second_sub_layer.key_net>encoder_attn.k_proj "
                "second_sub_layer.value_net>encoder_attn.v_proj second_sub_layer.out_projection>encoder_attn.o_proj "
                "third_sub_layer.dense_in>mlp.fc1 third_sub_layer.dense_out>mlp.fc2 encoder_decoder_proj>decoder.proj "
                "log_softmax.mlp.layer0>proj_out"},
    {"colpali", .renames = "model.layers>layers"},
    {"conditional_detr",
     .renames = "out_proj>o_proj #.fc1>#.mlp.fc1 #.fc2>#.mlp.fc2 sa_qcontent_proj>self_attn.q_content_proj "
                "sa_qpos_proj>self_attn.q_pos_proj sa_kcontent_proj>self_attn.k_content_proj "
                "sa_kpos_proj>self_attn.k_pos_proj sa_v_proj>self_attn.v_proj "
                "ca_qcontent_proj>encoder_attn.q_content_proj ca_qpos_proj>encoder_attn.q_pos_proj "
                "ca_kcontent_proj>encoder_attn.k_content_proj ca_kpos_proj>encoder_attn.k_pos_proj "
                "ca_v_proj>encoder_attn.v_proj ca_qpos_sine_proj>encoder_attn.q_pos_sine_proj"},
    {"cosmos3_edge",
     .renames = "to_k>k_proj to_v>v_proj to_q>q_proj up_proj>fc1 down_proj>fc2 ^layers>model.language_model.layers "
                "to_out>o_proj"},
    {"cosmos3_omni",
     .renames = "^blocks>model.visual.blocks ^merger>model.visual.merger "
                "^deepstack_merger_list>model.visual.deepstack_merger_list ^layers>model.language_model.layers "
                "to_q>q_proj to_k>k_proj to_v>v_proj to_out>o_proj"},
    {"csm kyutai_speech_to_text", .renames = "codec_model.encoder_transformer>codec_model.encoder.encoder_transformer "
                                             "codec_model.decoder_transformer>codec_model.decoder.decoder_transformer"},
    {"deepseek_v4",
     .renames = "attn.wq_a>self_attn.q_a_proj attn.wq_b>self_attn.q_b_proj attn.wkv>self_attn.kv_proj "
                "attn.wo_a>self_attn.o_a_proj attn.wo_b>self_attn.o_b_proj attn>self_attn wkv>kv_proj wgate>gate_proj "
                "ffn>mlp w1>gate_proj w3>up_proj w2>down_proj self_attn.indexer>self_attn.compressor.indexer "
                "indexer.compressor>indexer wq_b>q_b_proj indexer.weights_proj>indexer.scorer.weights_proj "
                "head>lm_head"},
    {"deformable_detr detr maskformer rt_detr rt_detr_v2",
     .renames = "encoder.encoder>encoder.aifi out_proj>o_proj #.fc1>#.mlp.fc1 #.fc2>#.mlp.fc2"},
    {"depth_anything dinov2 dinov2_with_registers prompt_depth_anything",
     .renames = "attention.query>q_proj attention.key>k_proj attention.value>v_proj output.dense>o_proj "
                "weights_in>gate_proj|up_proj weights_out>down_proj"},
    {"dinov3_convnext", .renames = "^stages>model.stages"},
    {"dinov3_vit", .renames = "^layer>model.layer"},
    {"ergo", .renames = "^tok_embeddings>model.embed_tokens "
                        "layers.#.attention.wqkv>model.layers.#.self_attn.qkv_proj "
                        "layers.#.attention.wo>model.layers.#.self_attn.o_proj "
                        "layers.#.feed_forward.up>model.layers.#.mlp.up_proj "
                        "layers.#.feed_forward.down>model.layers.#.mlp.down_proj output>lm_head"},
    {"ernie4_5_vl_moe", .renames = "model.layers>model.language_model.layers vision_model>vision_tower "
                                   "spatial_linear.0>spatial_linear.fc1 spatial_linear.2>spatial_linear.fc2 "
                                   "temporal_linear.0>temporal_linear.fc1 temporal_linear.2>temporal_linear.fc2"},
    {"dory", .renames = "backbone.embeddings>model.embed_tokens"},
    {"exaone", .renames =
                   "transformer.h.#.attn.attention>model.layers.#.self_attn out_proj>o_proj transformer.h>model.layers "
                   "c_fc_0>gate_proj c_fc_1>up_proj c_proj>down_proj transformer.wte>model.embed_tokens"},
    {"fuyu", .renames = "language_model.model>model.language_model ^vision_embed_tokens>model.vision_embed_tokens "
                        "language_model.lm_head>lm_head"},
    {"glm5_next glm5_next_text kimi_linear",
     .renames = "self_attn.f_a_proj>self_attn.forget_gate.f_a_proj self_attn.f_b_proj>self_attn.forget_gate.f_b_proj "
                "block_sparse_moe>mlp"},
    {"gpt_neox", .renames = "embed_out>lm_head"},
    {"gradium_phonon_tts", .renames = "in_proj>q_proj|k_proj|v_proj"},
    {"granite_speech granite_speech_plus",
     .renames = "^encoder>model.encoder ^projector>model.projector language_model.model>model.language_model"},
    {"grounding-dino mm-grounding-dino",
     .renames = "model.encoder>model.swin.encoder blocks.#.attention.self.query>blocks.#.attention.q_proj "
                "blocks.#.attention.self.key>blocks.#.attention.k_proj "
                "blocks.#.attention.self.value>blocks.#.attention.v_proj "
                "blocks.#.attention.output.dense>blocks.#.attention.o_proj "
                "blocks.#.intermediate.dense>blocks.#.mlp.fc1 blocks.#.output.dense>blocks.#.mlp.fc2"},
    {"gte", .renames = "encoder.layer>layers up_gate_proj>gate_proj|up_proj "
                       "attention.qkv_proj>self_attn.q_proj|k_proj|v_proj attention>self_attn"},
    {"hrm_text", .renames = "attn.gqkv_proj>self_attn.q_proj|k_proj|v_proj|gate_proj attn>self_attn "
                            "gate_up_proj>gate_proj|up_proj"},
    {"hunyuan_vl",
     .renames = "model.layers>model.language_model.layers vit>model.vision_tower dense_h_to_4h>fc1 dense_4h_to_h>fc2 "
                "perceive>patch_merger"},
    {"hy_v3", .renames = "shared_mlp>shared_experts"},
    {"hy_v4 hy_v4_vl_text", .renames = "linear_gate>gate_proj"},
    {"hyperclovax_vision_v2", .renames = "vision_projector>projector"},
    {"inkling2 inkling2_loop",
     .renames = "llm>language_model attn.wq_du>self_attn.q_proj.linear attn.wk_dv>self_attn.k_proj.linear "
                "attn.wv_dv>self_attn.v_proj.linear attn.gate_attn>self_attn.o_proj.gate_proj "
                "attn.wo_ud>self_attn.o_proj.linear attn.attn_sink_proj>self_attn.sink_proj "
                "attn.wr_du>self_attn.relative_position_bias.linear visual.backbone>vision_tower c_fc>fc1 c_proj>fc2 "
                "visual.proj_in>vision_tower.merger.linear_1 visual.proj_out>vision_tower.merger.linear_2"},
    {"inkling2_loop_text inkling2_text",
     .renames = "model.llm>model attn.wq_du>self_attn.q_proj.linear attn.wk_dv>self_attn.k_proj.linear "
                "attn.wv_dv>self_attn.v_proj.linear attn.gate_attn>self_attn.o_proj.gate_proj "
                "attn.wo_ud>self_attn.o_proj.linear attn.attn_sink_proj>self_attn.sink_proj "
                "attn.wr_du>self_attn.relative_position_bias.linear"},
    {"jina_embeddings_v3",
     .renames = "roberta.encoder>roberta mixer.Wqkv>self_attn.q_proj|k_proj|v_proj mixer.out_proj>self_attn.o_proj"},
    {"kimi_k25",
     .renames = "vision_tower.encoder>model.vision_tower blocks>layers wo>attn.proj wqkv>attn.q_proj|k_proj|v_proj "
                "fc1>fc2 fc0>fc1 mm_projector.proj.0>model.mm_projector.in_proj "
                "mm_projector.proj.2>model.mm_projector.out_proj language_model.model>model.language_model "
                "language_model.lm_head>lm_head"},
    {"laguna", .renames = "shared_expert>shared_experts"},
    {"lara_mini", .renames = "in_proj>in_proj_qkv|in_proj_z|in_proj_b|in_proj_a"},
    {"lfm3 lfm3_vl lfm3_vl_vision", .renames = "gate_proj>g_proj patchifier>patch_embed"},
    {"liquid_codec", .renames =
                         "lfm.layers>layers gate_proj>g_proj to_quantizer>encoder.output_proj "
                         "quantizer.fsq.project_in>encoder.quantizer_in_proj "
                         "quantizer.fsq.project_out>decoder.quantizer_out_proj from_quantizer>decoder.upsampler.proj "
                         "lin>head.linear"},
    {"llava_onevision1_5 llava_onevision1_5_vision",
     .renames = "^visual>model.visual mlp.0>linear_fc1 mlp.2>linear_fc2 model.model>model.language_model"},
    {"lw_detr", .renames = "attention.query>q_proj attention.key>k_proj attention.value>v_proj output>o_proj"},
    {"mask2former oneformer",
     .renames = "encoder.encoder>encoder.swin.encoder self.query>q_proj self.key>k_proj self.value>v_proj "
                "attention.output.dense>attention.o_proj intermediate.dense>mlp.fc1 output.dense>mlp.fc2"},
    {"mimi",
     .renames = "^encoder_transformer>encoder.encoder_transformer ^decoder_transformer>decoder.decoder_transformer"},
    {"minicpm5_moe", .renames = "q_proj>q_gate_proj"},
    {"minimax_m3_vl", .renames =
                          "vision_tower.vision_model.encoder>model.vision_tower "
                          "^multi_modal_projector>model.multi_modal_projector "
                          "patch_merge_mlp.linear_1>model.multi_modal_projector.merge_linear_1 "
                          "patch_merge_mlp.linear_2>model.multi_modal_projector.merge_linear_2 "
                          "language_model.model>model.language_model block_sparse_moe>mlp gate_proj>gate_up_proj "
                          "up_proj>gate_up_proj language_model.lm_head>lm_head"},
    {"mistral_large4",
     .renames = "vision_encoder>model.vision_tower w1>gate_proj w3>up_proj w2>down_proj attention.wk>attention.k_proj "
                "^tok_embeddings>model.language_model.embed_tokens "
                "wv>v_proj wq>q_proj wo>o_proj ^patch_merger>model.multi_modal_projector.patch_merger "
                "vision_language_adapter.w_in>model.multi_modal_projector.linear_1 "
                "vision_language_adapter.w_out>model.multi_modal_projector.linear_2 "
                "^layers>model.language_model.layers attention.wkv_a_with_mqa>self_attn.kv_a_proj_with_mqa "
                "attention.wkv_b>self_attn.kv_b_proj "
                "language_model.layers.#.attention>language_model.layers.#.self_attn "
                "language_model.layers.#.feed_forward>language_model.layers.#.mlp "
                "#.shared_experts>#.mlp.shared_experts output>lm_head"},
    {"mistral_large4_text",
     .renames = "attention.wkv_a_with_mqa>self_attn.kv_a_proj_with_mqa attention.wkv_b>self_attn.kv_b_proj "
                "attention>self_attn wq>q_proj feed_forward>mlp #.shared_experts>#.mlp.shared_experts"},
    {"molmo2_text",
     .renames = "att_proj>q_proj|k_proj|v_proj attn_out>o_proj ff_proj>gate_proj|up_proj ff_out>down_proj"},
    {"molmo3_text",
     .renames = "att_proj>self_attn.q_proj|k_proj|v_proj attn_out>self_attn.o_proj ff_proj>mlp.gate_proj|up_proj "
                "ff_out>mlp.down_proj"},
    {"nemo_speechlm", .renames =
                          "perception.encoder>model.audio_tower pre_encode.proj>embedder.projection "
                          "attn.w_qkv>self_attn.q_proj|k_proj|v_proj attn.out_proj>self_attn.o_proj ffn.net.0>mlp.fc1 "
                          "^llm.model.embed_tokens>model.language_model.embeddings "
                          "ffn.net.3>mlp.fc2 encoder>model.audio_tower sortformer_modules.encoder_proj>model.proj "
                          "sortformer_modules.first_hidden_to_hidden>classifier.dense "
                          "sortformer_modules.single_hidden_to_spks>classifier.out_proj llm.model>model.language_model "
                          "perception.proj>model.multi_modal_projector "
                          "ctc_timestamp.decoder.transformer>model.word_timestamp_encoder llm.lm_head>lm_head"},
    {"nemotron_h", .renames = "backbone>model"},
    {"nemotron_h_omni radio",
     .renames = "backbone>model radio_model.model.patch_generator.embedder>embeddings.patch_projection "
                "radio_model.model.patch_generator.video_embedder>embeddings.video_patch_projection "
                "radio_model.model.blocks>encoder.layer attn.qkv>attention.q_proj|k_proj|v_proj "
                "attn.proj>attention.o_proj mlp1.1>multi_modal_projector.linear_1 "
                "mlp1.3>multi_modal_projector.linear_2"},
    {"nomic_bert", .renames = "nomic_bert.encoder>nomic_bert fc12>gate_proj fc11>up_proj fc2>down_proj "
                              "attn.Wqkv>self_attn.q_proj|k_proj|v_proj attn.out_proj>self_attn.o_proj"},
    {"ovis2_5", .renames = "visual_tokenizer.vit.vision_model.encoder>model.vision_tower "
                           "visual_tokenizer.head.0>model.multi_modal_projector.visual_tokenizer.linear "
                           "llm.model>model.language_model llm.lm_head>lm_head"},
    {"paddleocr_vl qwen2_5_omni_thinker qwen2_5_vl qwen2_vl qwen3_omni_moe_thinker",
     .renames = "^visual>model.visual model.layers>model.language_model.layers mlp_AR>model.projector "
                "^audio_tower>model.audio_tower"},
    {"param2moe sarvam_moe",
     .renames = "attention.query_key_value>self_attn.q_proj|k_proj|v_proj attention.dense>self_attn.o_proj "
                "word_embeddings>embed_tokens"},
    {"phimoe", .renames = "block_sparse_moe.gate>mlp.router"},
    {"pi0 pi05",
     .renames = "paligemma_with_expert.gemma_expert.model>model.dit paligemma_with_expert.paligemma.model>model.vlm "
                "model.layers>layers ^action_in_proj>embed_action_time.action_in_proj "
                "^state_proj>embed_action_time.state_proj ^action_time_mlp_in>embed_action_time.action_time_mlp_in "
                "^action_time_mlp_out>embed_action_time.action_time_mlp_out "
                "^time_mlp_in>embed_action_time.time_mlp_in ^time_mlp_out>embed_action_time.time_mlp_out"},
    {"qianfan_ocr", .renames =
                        "vision_model.encoder>model.vision_tower attn.qkv>attention.q_proj|k_proj|v_proj "
                        "attn.proj>attention.projection_layer mlp1.1>model.multi_modal_projector.linear_1 "
                        "mlp1.3>model.multi_modal_projector.linear_2 language_model.model.encoder>model.language_model "
                        "language_model.lm_head>lm_head"},
    {"rf_detr", .renames =
                    "backbone.0.encoder.encoder>model.backbone.backbone attention.query>q_proj attention.key>k_proj "
                    "attention.value>v_proj output.dense>o_proj transformer>model out_proj>o_proj linear1>mlp.fc1 "
                    "linear2>mlp.fc2"},
    {"sam3_tracker",
     .renames = "tracker_model.detector_model.vision_encoder>vision_encoder tracker_model.mask_decoder>mask_decoder"},
    {"sam3_tracker_video",
     .renames =
         "tracker_model.detector_model.vision_encoder>vision_encoder tracker_model.mask_decoder>mask_decoder "
         "tracker_model.memory_attention>memory_attention tracker_model.memory_encoder>memory_encoder "
         "tracker_model.object_pointer_proj>object_pointer_proj "
         "tracker_model.temporal_positional_encoding_projection_layer>temporal_positional_encoding_projection_layer"},
    {"sam3_video", .renames = "tracker_model.tracker_model>tracker_model"},
    {"segformer", .renames = "encoder.block.#>stages.#.blocks self.query>q_proj self.key>k_proj self.value>v_proj "
                             "output.dense>o_proj dense1>fc1 dense2>fc2"},
    {"step3p7 tipsv2_text_model",
     .renames = "vision_model.transformer.resblocks>model.vision_model.layers attn>self_attn c_fc>fc1 c_proj>fc2 "
                "model.layers>model.language_model.layers share_expert>mlp.shared_experts "
                "vit_large_projector>model.multi_modal_projector in_proj>q_proj|k_proj|v_proj "
                "transformer.resblocks>encoder.layers"},
    {"t5gemma2", .renames = "model.encoder.layers>model.encoder.text_model.layers"},
    {"timesfm2_5", .renames = "ff0>fc1 ff1>fc2"},
    {"tipsv2 tipsv2_vision_model",
     .renames = "text_encoder.transformer.resblocks>text_model.encoder.layers attn.out_proj>self_attn.out_proj "
                "c_fc>fc1 c_proj>fc2 vision_encoder.blocks>vision_model.encoder.layer "
                "attn.qkv>attention.q_proj|k_proj|v_proj attn.proj>attention.o_proj blocks>encoder.layer"},
    {"tipsv2_dpt",
     .renames = "vision_encoder.blocks>backbone.encoder.layer attn.qkv>attention.q_proj|k_proj|v_proj "
                "attn.proj>attention.o_proj c_fc>fc1 c_proj>fc2 "
                "segmentation_head.reassemble.readout_projects.#>neck.reassemble_stage.readout_projects.#.layers.0 "
                "segmentation_head.segmentation_head>decoder.head"},
    {"ultrabert", .renames = "ultrabert>model cls>head.decoder"},
    {"ultravbert",
     .renames = "head.linear1>projection_head.linear1 head.linear2>projection_head.linear2 head.decoder>lm_head"},
    {"unlimited_ocr", .renames =
                          "sam_model.blocks>vision_tower.sam_encoder.layers "
                          "vision_model.transformer>vision_tower.vision_encoder.encoder qkv_proj>k_proj|v_proj|q_proj "
                          "projector.layers>multi_modal_projector model.layers>model.language_model.layers"},
    {"vision-encoder-decoder",
     .renames = "encoder.encoder.layer>encoder.layers attention.query>q_proj attention.key>k_proj "
                "attention.value>v_proj layers.#.attention.output.dense>layers.#.attention.o_proj "
                "layers.#.intermediate.dense>layers.#.mlp.fc1 layers.#.output.dense>layers.#.mlp.fc2"},
    {"vision-text-dual-encoder",
     .renames = "vision_model.encoder.layer>vision_model.layers attention.query>q_proj attention.key>k_proj "
                "attention.value>v_proj layers.#.attention.output.dense>layers.#.attention.o_proj "
                "layers.#.intermediate.dense>layers.#.mlp.fc1 layers.#.output.dense>layers.#.mlp.fc2"},
    {"vit_msn", .renames =
                    "encoder.layer>vit.layers attention.query>q_proj attention.key>k_proj attention.value>v_proj "
                    "attention.output.dense>attention.o_proj intermediate.dense>mlp.fc1 output.dense>mlp.fc2"},
    {0},
};
