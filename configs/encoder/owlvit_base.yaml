name: owlvit_base
size: 768  # pixels a side, as it was trained; 384 is four times as quick, and finds less
