# German to English image captions (Elliott et al. 2016): seqyard train --config multi30k --data FOLDER
task: pairs
params:
  source: de
  target: en
  source_unit: subword
  target_unit: subword
  vocab_size: 8000
  bleu_tokenizer: none  # The files are tokenized already.
model:
  name: transformer
  units: 192
  heads: 4
  feed_forward: 512
  encoder_layers: 3
  decoder_layers: 2
  dropout: 0.2
optimizer:
  learning_rate: 0.002
  warmup_fraction: 0.08
  beta_2: 0.98
  weight_decay: 0.1
training:
  epochs: 16
  batch_size: 256
  batch_tokens: 1600
  best_metric: bleu
