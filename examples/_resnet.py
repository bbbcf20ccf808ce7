"""ResNet-18 (He, Zhang, Ren and Sun, 2015), with the state-dict keys of torchvision and timm."""

from collections import OrderedDict

import autograd_nn


def resnet18(nn=autograd_nn.nn, classes=1000):
    """The network, from (N, 3, H, W) images to logits. With `torch.nn` it is PyTorch's."""

    def conv(inputs, outputs, size, stride=1):
        return nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)

    class Block(nn.Module):
        """Two convolutions, whose result is added to their input."""

        def __init__(self, inputs, outputs, stride):
            super().__init__()
            self.conv1, self.bn1 = conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
            self.conv2, self.bn2 = conv(outputs, outputs, 3), nn.BatchNorm2d(outputs)
            self.relu = nn.ReLU()
            resize = (
                [conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)] if stride > 1 else []
            )
            self.downsample = nn.Sequential(*resize)

        def forward(self, x):
            hidden = self.relu(self.bn1(self.conv1(x)))
            return self.relu(self.bn2(self.conv2(hidden)) + self.downsample(x))

    def stage(inputs, outputs, stride):
        return nn.Sequential(Block(inputs, outputs, stride), Block(outputs, outputs, 1))

    return nn.Sequential(
        OrderedDict(
            conv1=conv(3, 64, 7, stride=2),
            bn1=nn.BatchNorm2d(64),
            relu=nn.ReLU(),
            maxpool=nn.MaxPool2d(3, stride=2, padding=1),
            layer1=stage(64, 64, 1),
            layer2=stage(64, 128, 2),
            layer3=stage(128, 256, 2),
            layer4=stage(256, 512, 2),
            avgpool=nn.AdaptiveAvgPool2d(1),
            flatten=nn.Flatten(),
            fc=nn.Linear(512, classes),
        )
    )
